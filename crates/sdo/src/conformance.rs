//! What every [`Store`] must do, as a test that any implementation can run.

use std::collections::BTreeSet;

use crate::{Checkpoint, Key, Lease, Store, StoreError, Timer};

/// Runs against a store in which no shard's name starts with `conformance`.
///
/// # Panics
/// If the store breaks the contract.
pub async fn check(store: &dyn Store) -> Result<(), StoreError> {
    objects_and_header_outlive_their_owner(store).await?;
    stale_leases_are_fenced(store).await?;
    timers_come_in_order(store).await?;
    long_keys_are_kept_whole(store).await?;
    a_large_checkpoint_scans_whole(store).await
}

fn put(key: &str, bytes: &[u8]) -> (Key, Option<Vec<u8>>) {
    (key.into(), Some(bytes.into()))
}

async fn commit(store: &dyn Store, lease: &mut Lease, checkpoint: Checkpoint) -> Result<(), StoreError> {
    store.commit(lease, &checkpoint).await?;
    // As after a lost reply.
    store.commit(lease, &checkpoint).await?;
    lease.checkpoint += 1;
    Ok(())
}

async fn objects_and_header_outlive_their_owner(store: &dyn Store) -> Result<(), StoreError> {
    let mut claim = store.claim("conformance/1").await?;
    assert_eq!(claim.header, None);
    let objects = vec![put("a", b"\0\xff"), put("沪A {1}", b""), put("gone", b"x")];
    commit(store, &mut claim.lease, Checkpoint { header: vec![1], objects, ..Checkpoint::default() }).await?;
    let objects = vec![("gone".into(), None), ("never".into(), None)];
    commit(store, &mut claim.lease, Checkpoint { header: vec![0, 2], objects, ..Checkpoint::default() })
        .await?;

    let next = store.claim("conformance/1").await?;
    assert_eq!((next.header, next.lease.checkpoint), (Some(vec![0, 2]), 2));
    let keys = ["gone", "a", "沪A {1}", "never"].map(Key::from);
    assert_eq!(store.load(&next.lease, &keys).await?, [None, Some(b"\0\xff".into()), Some(vec![]), None]);
    assert_eq!(store.peek("conformance/1", &keys).await?, store.load(&next.lease, &keys).await?);
    assert_eq!(store.peek("conformance/unclaimed", &keys).await?, [None, None, None, None]);
    let neighbour = store.claim("conformance/10").await?;
    assert_eq!(store.load(&neighbour.lease, &keys).await?, [None, None, None, None]);
    Ok(())
}

async fn stale_leases_are_fenced(store: &dyn Store) -> Result<(), StoreError> {
    let ousted = store.claim("conformance/2").await?.lease;
    let owner = store.claim("conformance/2").await?.lease;
    let ahead_of_the_store = Lease { checkpoint: 1, ..owner.clone() };
    let write = Checkpoint { objects: vec![put("a", b"x")], ..Checkpoint::default() };
    for lease in [&ousted, &ahead_of_the_store] {
        assert!(matches!(store.commit(lease, &write).await, Err(StoreError::Fenced(_))));
        assert!(matches!(store.load(lease, &["a".into()]).await, Err(StoreError::Fenced(_))));
        assert!(matches!(store.scan_timers(lease, None, 1).await, Err(StoreError::Fenced(_))));
        assert!(matches!(store.scan_keys(lease, None, 1).await, Err(StoreError::Fenced(_))));
    }
    assert_eq!(store.load(&owner, &["a".into()]).await?, [None]);
    Ok(())
}

async fn timers_come_in_order(store: &dyn Store) -> Result<(), StoreError> {
    let mut lease = store.claim("conformance/3").await?.lease;
    let timers = [(-5, "z"), (7, "a"), (7, "ab"), (7, "b"), (256, "a"), (i64::MAX - 1, "c"), (i64::MAX, "b")]
        .map(|(deadline_us, key)| Timer { deadline_us, key: key.into() });
    let timers_set = timers.iter().rev().cloned().collect();
    commit(store, &mut lease, Checkpoint { timers_set, ..Checkpoint::default() }).await?;
    assert_eq!(store.scan_timers(&lease, None, 2).await?, timers[..2]);
    assert_eq!(store.scan_timers(&lease, Some(&timers[1]), 99).await?, timers[2..]);
    commit(store, &mut lease, Checkpoint { timers_cleared: timers[..3].into(), ..Checkpoint::default() })
        .await?;
    assert_eq!(store.scan_timers(&lease, None, 99).await?, timers[3..]);
    Ok(())
}

async fn long_keys_are_kept_whole(store: &dyn Store) -> Result<(), StoreError> {
    let mut lease = store.claim("conformance/5").await?.lease;
    let start = String::from_iter((0..4000u32).map(|number| number.wrapping_mul(2_654_435_761).to_string()));
    let keys = ["\0a", "\0b"].map(|end| Key::from(start.clone() + end));
    let timers_set = Vec::from_iter(
        keys.iter().zip(1..).map(|(key, deadline_us)| Timer { deadline_us, key: key.clone() }),
    );
    let objects = vec![put(&keys[0], b"a"), put(&keys[1], b"b")];
    commit(
        store,
        &mut lease,
        Checkpoint { objects, timers_set: timers_set.clone(), ..Checkpoint::default() },
    )
    .await?;
    assert_eq!(store.load(&lease, &keys).await?, [Some(b"a".into()), Some(b"b".into())]);
    assert!(store.scan_timers(&lease, None, 9).await? == timers_set);
    assert!(BTreeSet::from_iter(store.scan_keys(&lease, None, 9).await?.0) == keys.into());
    Ok(())
}

async fn a_large_checkpoint_scans_whole(store: &dyn Store) -> Result<(), StoreError> {
    let mut lease = store.claim("conformance/4").await?.lease;
    let keys: Vec<Key> = (0..50_000).map(|n| n.to_string().into()).collect();
    let checkpoint = Checkpoint {
        objects: keys.iter().map(|key| put(key, key.as_bytes())).collect(),
        timers_set: keys.iter().map(|key| Timer { deadline_us: 1, key: key.clone() }).collect(),
        ..Checkpoint::default()
    };
    commit(store, &mut lease, checkpoint).await?;
    let loaded = store.load(&lease, &keys).await?;
    assert!(loaded.iter().map(Option::as_deref).eq(keys.iter().map(|key| Some(key.as_bytes()))));
    let (mut seen, mut cursor) = (BTreeSet::new(), None);
    loop {
        let (page, next) = store.scan_keys(&lease, cursor.as_deref(), 4096).await?;
        seen.extend(page);
        cursor = next;
        if cursor.is_none() {
            break;
        }
    }
    assert!(seen == keys.into_iter().collect());
    Ok(())
}
