//! A topology with terminals and an API, in one process or on servers. Users should not be able to tell which.

use anyhow::Result;
use ebbway_e2e::{api::Api, postgres::Postgres};
use serde_json::json;

use crate::harness::*;

pub const ADMIN: &str = "admin-token-0123456789";
pub const READER: &str = "read-token-0123456789";

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Run,
    Cluster,
}

pub struct Platform {
    pub api: Api,
    pub terminals: String,
    processes: Vec<Worker>,
    pub site: Site,
    pub postgres: Option<Postgres>,
}

/// Makes a test for each setting of a function that takes one.
macro_rules! in_both_settings {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn in_a_run() -> anyhow::Result<()> {
                super::$name(super::Setting::Run)
            }

            #[test]
            fn on_servers() -> anyhow::Result<()> {
                super::$name(super::Setting::Cluster)
            }
        }
    )*};
}
pub(crate) use in_both_settings;

impl Platform {
    pub fn start(setting: Setting, prepare: impl FnOnce(&mut Site)) -> Result<Self> {
        let (mut site, postgres) = (
            Site::of_terminals(json!({}))?,
            (setting == Setting::Cluster).then(Postgres::start).transpose()?,
        );
        site.spec["connections"]["postgres"] = json!(postgres.as_ref().map(Postgres::connection));
        site.spec["api"] =
            json!({"adminToken": site.secret("admin", ADMIN)?, "readToken": site.secret("read", READER)?});
        prepare(&mut site);
        let mut platform = Self {
            api: Api::new("", Some(ADMIN))?,
            terminals: String::new(),
            processes: Vec::new(),
            site,
            postgres,
        };
        platform.restart().map(|()| platform)
    }

    /// After a kill.
    pub fn restart(&mut self) -> Result<()> {
        self.processes.clear();
        let (site, serve) = (&self.site, "site.yaml --secrets secrets --api 127.0.0.1:0");
        if self.postgres.is_some() {
            let (api, (gateway, terminals)) = (
                site.spawn(&format!("api {serve} --listen 127.0.0.1:0"), &[])?,
                site.gateway("127.0.0.1:0")?,
            );
            (self.api.url, self.terminals) = (api.server.logged_after("the console on ")?, terminals);
            self.processes = vec![api, gateway, site.launch("--create-topics", &[])?.once_ready()?];
        } else {
            let run = site.spawn(&format!("run {serve} --state state --terminals 127.0.0.1:0"), &[])?;
            (self.api.url, self.terminals) =
                (run.server.logged_after("console is at ")?, run.server.logged_after(" terminals on ")?);
            self.processes = vec![run];
        }
        Ok(())
    }
}
