//! A hash in which workers leave notices for each other. Losing it loses nothing, as they keep writing them.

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

impl Redis {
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
