//! The state of all kinds of stage, with one stored value replaced. The first byte picks which.

use std::sync::{Arc, LazyLock};

use ebbway_sdo::{Checkpoint, MemoryStore, Store};
use futures::executor::block_on;
use serde_json::{Value, json};

use crate::rig::Rig;

const STEPS: i64 = 300;

fn stages() -> Value {
    let query = |name, sql, window| json!({"name": name, "query": {"sql": sql, "window": window}});
    json!([
        {"name": "zones", "input": "cars", "geofence": {"dwell": "1d"}},
        {"name": "speeding", "input": "cars", "overspeed": {"limit": 20}},
        {"name": "trips", "input": "cars", "trips": {"stops": true, "slow": {}}},
        {"name": "tired", "input": "cars", "fatigue": {"daily": "1h"}},
        {"name": "route", "input": "cars", "route": {"fences": ["depot"]}},
        {"name": "bands", "input": "cars", "threshold": {"bands": [{"field": "speed", "max": 20}], "silence": "1m"}},
        query("long", "SELECT id, avg(speed), last(kind) FROM cars GROUP BY id", json!({"size": "70m", "slide": "30s"})),
        query("kinds", "SELECT kind, count(DISTINCT id) FROM cars GROUP BY kind", json!({"size": "2m", "slide": "1m"})),
        query("pairs", "SELECT a.id FROM cars a JOIN cars b USING (kind)", json!({"size": "2m"})),
        query("rows", "SELECT max(speed) FROM cars", json!({"rows": 3, "perKey": true})),
    ])
}

/// A checkpoint of the whole of each segment.
static SOUND: LazyLock<Vec<Checkpoint>> = LazyLock::new(|| {
    let store = Arc::<MemoryStore>::default();
    let mut rig = Rig::open(stages(), store.clone()).unwrap();
    rig.feed(0..STEPS);
    let read = |(segment, partition): (usize, &mut ebbway_engine::Partition)| {
        block_on(async {
            partition.checkpoint(b"").await.unwrap();
            let claim = store.claim(&segment.to_string()).await.unwrap();
            let (keys, _) = store.scan_keys(&claim.lease, None, usize::MAX).await.unwrap();
            let objects = keys.iter().cloned().zip(store.load(&claim.lease, &keys).await.unwrap()).collect();
            let timers_set = store.scan_timers(&claim.lease, None, usize::MAX).await.unwrap();
            Checkpoint { header: claim.header.unwrap(), objects, timers_set, timers_cleared: Vec::new() }
        })
    };
    rig.partitions.iter_mut().enumerate().map(read).collect()
});

fn copy() -> Vec<Checkpoint> {
    let copy = |sound: &Checkpoint| Checkpoint {
        header: sound.header.clone(),
        objects: sound.objects.clone(),
        timers_set: sound.timers_set.clone(),
        timers_cleared: Vec::new(),
    };
    SOUND.iter().map(copy).collect()
}

fn values(checkpoints: &mut [Checkpoint]) -> impl Iterator<Item = &mut Vec<u8>> {
    checkpoints.iter_mut().flat_map(|Checkpoint { header, objects, .. }| {
        objects.iter_mut().filter_map(|(_, object)| object.as_mut()).chain([header])
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    values(&mut copy()).zip(0..).map(|(value, number)| [&[number], &value[..]].concat()).collect()
}

pub fn exercise(bytes: &[u8]) {
    let (mut checkpoints, store) = (copy(), Arc::<MemoryStore>::default());
    let Some((value, new)) = bytes
        .split_first()
        .and_then(|(&number, new)| Some((values(&mut checkpoints).nth(number.into())?, new)))
    else {
        return;
    };
    *value = new.into();
    for (segment, checkpoint) in checkpoints.iter().enumerate() {
        block_on(store.commit(&block_on(store.claim(&segment.to_string())).unwrap().lease, checkpoint))
            .unwrap();
    }
    if let Some(mut rig) = Rig::open(stages(), store) {
        rig.feed(STEPS..STEPS + 8);
        rig.close();
    }
}
