//! Hashes in which workers leave notices for each other and for the API. Losing one loses nothing, as they keep writing them.

use std::sync::LazyLock;

use fred::types::scripts::Script;

use crate::{Error, Redis};

static SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::from_lua(
        "#!lua
        for index = 1, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[index], ARGV[index + 1]) end
        return redis.call('HGETALL', KEYS[1])",
    )
});

/// Each report is stored after the second at which it came. Those of workers that have gone are dropped.
static REPORTS: LazyLock<Script> = LazyLock::new(|| {
    Script::from_lua(
        "#!lua
local now, fresh = redis.call('TIME')[1], {}
if ARGV[1] then return {redis.call('HSET', KEYS[1], ARGV[1], now .. ' ' .. ARGV[2])} end
local all = redis.call('HGETALL', KEYS[1])
for index = 1, #all, 2 do
  local at, report = string.match(all[index + 1], '^(%d+) (.*)')
  if now - at > 4 then redis.call('HDEL', KEYS[1], all[index]) else fresh[#fresh + 1] = report end
end
return fresh",
    )
});

impl Redis {
    pub async fn post_report(&self, prefix: &str, worker: &str, report: &str) -> Result<(), Error> {
        Ok(REPORTS
            .evalsha_with_reload(&self.client, format!("{prefix}:reports"), vec![worker, report])
            .await?)
    }

    /// Those of the last few seconds.
    pub async fn reports(&self, prefix: &str) -> Result<Vec<String>, Error> {
        Ok(REPORTS.evalsha_with_reload(&self.client, format!("{prefix}:reports"), ()).await?)
    }

    /// Writes notices, each a name and a text, and returns all that there are.
    pub async fn swap_notices(
        &self,
        key: &str,
        ours: Vec<(String, String)>,
    ) -> Result<Vec<(String, String)>, Error> {
        let arguments: Vec<String> = ours.into_iter().flat_map(<[String; 2]>::from).collect();
        let all: Vec<String> = SWAP.evalsha_with_reload(&self.client, key, arguments).await?;
        Ok(all.as_chunks().0.iter().map(|[name, text]| (name.clone(), text.clone())).collect())
    }
}
