//! The live view: a hash for each key or result, under a name that readers can build.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use fred::{interfaces::HashesInterface, types::scripts::Script};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{Error, Redis};

const WRITES_UNDER_WAY: usize = 256;

/// A replay or an old owner must not put an earlier entry over a later one. The first argument is its lifetime.
static UPSERT: LazyLock<Script> = LazyLock::new(|| {
    Script::from_lua(
        "#!lua
        local stored, lasts = redis.call('HGET', KEYS[1], 'timeMicros'), ARGV[1] ~= '0'
        if ARGV[3] and stored and tonumber(stored) > tonumber(ARGV[3]) then return 0 end
        if not (lasts and stored == ARGV[3]) then redis.call('DEL', KEYS[1]) end
        if ARGV[3] then redis.call('HSET', KEYS[1], unpack(ARGV, 2)) end
        return lasts and redis.call('EXPIRE', KEYS[1], ARGV[1]) or 0",
    )
});

pub struct LiveEntry {
    pub name: String,
    /// Its time in microseconds, and the other fields. `None` removes the entry.
    pub contents: Option<(i64, Vec<(String, String)>)>,
    /// For a result: it expires, and keeps the fields that other partitions have written for the same time.
    pub lasts: Option<Duration>,
}

impl Redis {
    /// The fields of an entry; none if there is no such entry.
    pub async fn shown(&self, name: &str) -> Result<BTreeMap<String, String>, Error> {
        Ok(self.client.hgetall(name).await?)
    }

    pub async fn show(&self, entries: Vec<LiveEntry>) -> Result<(), Error> {
        let write = |LiveEntry { name, contents, lasts }| {
            let fields = contents.into_iter().flat_map(|(time_us, fields)| {
                [("timeMicros".into(), time_us.to_string())].into_iter().chain(fields)
            });
            let seconds = lasts.unwrap_or_default().as_secs().to_string();
            let arguments: Vec<String> =
                [seconds].into_iter().chain(fields.flat_map(<[String; 2]>::from)).collect();
            UPSERT.evalsha_with_reload::<(), _, _>(&self.client, name, arguments)
        };
        Ok(stream::iter(entries).map(write).buffer_unordered(WRITES_UNDER_WAY).try_collect().await?)
    }
}
