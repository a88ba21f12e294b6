//! The live view: a hash for each vehicle, under a name that readers can build from its key.

use std::sync::LazyLock;

use fred::types::scripts::Script;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{Error, Redis};

const WRITES_UNDER_WAY: usize = 256;

/// A replay or an old owner must not put an earlier fix over a later one.
static UPSERT: LazyLock<Script> = LazyLock::new(|| {
    Script::from_lua(
        "#!lua
        local stored = redis.call('HGET', KEYS[1], 'timeMicros')
        if ARGV[2] and stored and tonumber(stored) > tonumber(ARGV[2]) then return 0 end
        redis.call('DEL', KEYS[1])
        return ARGV[2] and redis.call('HSET', KEYS[1], unpack(ARGV)) or 0",
    )
});

pub struct LiveEntry {
    pub name: String,
    /// The time of the fix in microseconds, and the other fields. `None` removes the entry.
    pub contents: Option<(i64, Vec<(String, String)>)>,
}

impl Redis {
    pub async fn show(&self, entries: Vec<LiveEntry>) -> Result<(), Error> {
        let write = |LiveEntry { name, contents }| {
            let fields = contents.into_iter().flat_map(|(time_us, fields)| {
                [("timeMicros".into(), time_us.to_string())].into_iter().chain(fields)
            });
            let arguments: Vec<String> = fields.flat_map(<[String; 2]>::from).collect();
            UPSERT.evalsha_with_reload::<(), _, _>(&self.client, name, arguments)
        };
        Ok(stream::iter(entries).map(write).buffer_unordered(WRITES_UNDER_WAY).try_collect().await?)
    }
}
