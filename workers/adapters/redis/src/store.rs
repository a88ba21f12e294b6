//! A shard is three keys. Their tag keeps them on one node of a cluster, so one script can change them all.
//!
//! | Key | Type | Holds |
//! |---|---|---|
//! | `{SHARD}:lease` | Hash | `owner`, `checkpoint` and `header` |
//! | `{SHARD}:objects` | Hash | The objects by key |
//! | `{SHARD}:timers` | Sorted set | Deadline (8 bytes, in an order-keeping form) and key, all at score 0 |
//!
//! The client may send a command again, so every script can be repeated.

use std::sync::LazyLock;

use async_trait::async_trait;
use ebbway_sdo::{Checkpoint, Claim, Key, Lease, Store, StoreError, Timer};
use fred::{
    interfaces::HashesInterface,
    types::{FromValue, Value, scripts::Script},
};

use crate::Redis;

/// Lua cannot unpack many more values than this at once.
const CHUNKED: &str = "
local function chunked(first, count, action)
  for start = first, first + count - 1, 4000 do
    action(unpack(ARGV, start, math.min(start + 3999, first + count - 1)))
  end
  return first + count
end";

/// The header makes Redis refuse a writing script up front when its memory is full.
fn fenced(flags: &str, body: &str) -> Script {
    Script::from_lua(format!(
        "#!lua flags={flags}
        local lease = redis.call('HMGET', KEYS[1], 'owner', 'checkpoint')
        local behind = lease[1] == ARGV[1] and tonumber(lease[2]) - tonumber(ARGV[2])
        {CHUNKED}
        {body}"
    ))
}

fn reading(body: &str) -> Script {
    fenced("no-writes", &format!("if behind ~= 0 then return redis.error_reply('FENCED shard') end {body}"))
}

static CLAIM: LazyLock<Script> = LazyLock::new(|| {
    Script::from_lua(
        "#!lua
        redis.call('HSET', KEYS[1], 'owner', ARGV[1])
        return {redis.call('HINCRBY', KEYS[1], 'checkpoint', 0), redis.call('HGET', KEYS[1], 'header')}",
    )
});

const GET_OBJECTS: &str = "local objects = {}
chunked(3, #ARGV - 2, function(...)
  for _, object in ipairs(redis.call('HMGET', KEYS[2], ...)) do objects[#objects + 1] = object end
end)
return objects";

static LOAD: LazyLock<Script> = LazyLock::new(|| reading(GET_OBJECTS));
static PEEK: LazyLock<Script> = LazyLock::new(|| fenced("no-writes", GET_OBJECTS));

/// After the lease come the header, the lengths of four lists, and those lists.
static COMMIT: LazyLock<Script> = LazyLock::new(|| {
    fenced(
        "",
        "if behind == 1 then return 0 end
        if behind ~= 0 then return redis.error_reply('FENCED shard') end
        local at = 8
        for list, call in ipairs({{'HSET', KEYS[2]}, {'HDEL', KEYS[2]}, {'ZADD', KEYS[3]}, {'ZREM', KEYS[3]}}) do
          at = chunked(at, tonumber(ARGV[3 + list]), function(...) redis.call(call[1], call[2], ...) end)
        end
        redis.call('HSET', KEYS[1], 'header', ARGV[3])
        return redis.call('HINCRBY', KEYS[1], 'checkpoint', 1)",
    )
});

static SCAN_TIMERS: LazyLock<Script> = LazyLock::new(|| {
    reading("return redis.call('ZRANGE', KEYS[3], ARGV[3], '+', 'BYLEX', 'LIMIT', 0, ARGV[4])")
});

static SCAN_KEYS: LazyLock<Script> = LazyLock::new(|| {
    reading(
        "local page = redis.call('HSCAN', KEYS[2], ARGV[3], 'COUNT', ARGV[4])
        local reply = {page[1]}
        for index = 1, #page[2], 2 do reply[#reply + 1] = page[2][index] end
        return reply",
    )
});

fn bytes(bytes: &[u8]) -> Value {
    Value::Bytes(bytes.to_vec().into())
}

fn member(timer: &Timer) -> Vec<u8> {
    [&(timer.deadline_us ^ i64::MIN).to_be_bytes(), timer.key.as_bytes()].concat()
}

fn timer(member: &[u8]) -> Option<Timer> {
    let (deadline, key) = member.split_first_chunk()?;
    Some(Timer { deadline_us: i64::from_be_bytes(*deadline) ^ i64::MIN, key: Key::from_utf8(key).ok()? })
}

fn damaged(shard: &str) -> StoreError {
    StoreError::Failed(format!("the keys of shard {shard} hold what Ebbway did not write").into())
}

impl Redis {
    /// That of the shard's last checkpoint, with no claim.
    pub async fn header(&self, shard: &str) -> Result<Option<Vec<u8>>, crate::Error> {
        Ok(self.client.hget(format!("{{{shard}}}:lease"), "header").await?)
    }

    async fn call(
        &self,
        script: &Script,
        shard: &str,
        arguments: Vec<Value>,
    ) -> Result<Vec<Value>, StoreError> {
        let keys: Vec<_> =
            ["lease", "objects", "timers"].iter().map(|kind| format!("{{{shard}}}:{kind}")).collect();
        match script.evalsha_with_reload::<Value, _, _>(&self.client, keys, arguments).await {
            Ok(reply) => Ok(reply.into_array()),
            Err(error) if error.details().starts_with("FENCED") => Err(StoreError::Fenced(shard.into())),
            Err(error) => Err(StoreError::Failed(error.into())),
        }
    }

    async fn objects(
        &self,
        script: &Script,
        lease: &Lease,
        keys: &[Key],
    ) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let objects =
            self.call_with(script, lease, keys.iter().map(|key| bytes(key.as_bytes())).collect()).await?;
        let objects: Vec<_> = objects.iter().map(|object| object.as_bytes().map(Into::into)).collect();
        if objects.len() == keys.len() { Ok(objects) } else { Err(damaged(&lease.shard)) }
    }

    async fn call_with(
        &self,
        script: &Script,
        lease: &Lease,
        rest: Vec<Value>,
    ) -> Result<Vec<Value>, StoreError> {
        let arguments =
            [lease.owner.to_string().into(), lease.checkpoint.to_string().into()].into_iter().chain(rest);
        self.call(script, &lease.shard, arguments.collect()).await
    }
}

#[async_trait]
impl Store for Redis {
    async fn claim(&self, shard: &str) -> Result<Claim, StoreError> {
        let owner = uuid::Uuid::new_v4().as_u128();
        let reply = self.call(&CLAIM, shard, vec![owner.to_string().into()]).await?;
        let [checkpoint, header] = &reply[..] else { return Err(damaged(shard)) };
        let checkpoint = u64::from_value(checkpoint.clone()).map_err(|_| damaged(shard))?;
        Ok(Claim {
            lease: Lease { shard: shard.into(), owner, checkpoint },
            header: header.as_bytes().map(Into::into),
        })
    }

    async fn load(&self, lease: &Lease, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.objects(&LOAD, lease, keys).await
    }

    async fn peek(&self, shard: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.objects(&PEEK, &Lease { shard: shard.into(), owner: 0, checkpoint: 0 }, keys).await
    }

    async fn commit(&self, lease: &Lease, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let (mut written, mut removed) = (Vec::new(), Vec::new());
        for (key, object) in &checkpoint.objects {
            match object {
                Some(object) => written.extend([bytes(key.as_bytes()), bytes(object)]),
                None => removed.push(bytes(key.as_bytes())),
            }
        }
        let set = checkpoint.timers_set.iter().flat_map(|timer| [0.into(), bytes(&member(timer))]).collect();
        let cleared = checkpoint.timers_cleared.iter().map(|timer| bytes(&member(timer))).collect();
        let lists: [Vec<Value>; 4] = [written, removed, set, cleared];
        let lengths = lists.each_ref().map(|list| Value::Integer(list.len() as i64));
        let arguments =
            [bytes(&checkpoint.header)].into_iter().chain(lengths).chain(lists.into_iter().flatten());
        self.call_with(&COMMIT, lease, arguments.collect()).await.map(drop)
    }

    async fn scan_timers(
        &self,
        lease: &Lease,
        after: Option<&Timer>,
        limit: usize,
    ) -> Result<Vec<Timer>, StoreError> {
        let start = after.map_or(b"-".into(), |after| [b"(", &member(after)[..]].concat());
        let members =
            self.call_with(&SCAN_TIMERS, lease, vec![bytes(&start), limit.to_string().into()]).await?;
        members
            .iter()
            .map(|member| member.as_bytes().and_then(timer).ok_or_else(|| damaged(&lease.shard)))
            .collect()
    }

    async fn scan_keys(
        &self,
        lease: &Lease,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Key>), StoreError> {
        let reply = self
            .call_with(&SCAN_KEYS, lease, vec![cursor.unwrap_or("0").into(), limit.to_string().into()])
            .await?;
        let texts: Option<Vec<Key>> =
            reply.iter().map(|text| Key::from_utf8(text.as_bytes()?).ok()).collect();
        let mut keys = texts.filter(|texts| !texts.is_empty()).ok_or_else(|| damaged(&lease.shard))?;
        let cursor = keys.remove(0);
        Ok((keys, (cursor != "0").then_some(cursor)))
    }
}
