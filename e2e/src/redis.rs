use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use crate::server::{Server, command, eventually, free_port, output};

/// A real Redis. It saves only when told to, so a restart rolls it back.
pub struct Redis {
    pub port: u16,
    pub server: Server,
    line: String,
    folder: TempDir,
}

fn cli(folder: &Path, port: u16, line: &str) -> Result<String> {
    Ok(output(&mut command(folder, &format!("redis-cli -p {port} {line}")))?.trim().into())
}

fn launch(folder: &Path, port: u16, line: &str) -> Result<Server> {
    let mut server = Server::start(command(folder, line).args(["--save", ""]), &folder.join("redis.log"))?;
    server.await_ready(|| {
        cli(folder, port, "ping").is_ok_and(|answer| answer == "PONG" || answer.starts_with("NOAUTH"))
    })?;
    Ok(server)
}

impl Redis {
    pub fn start(options: &str) -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        let line = format!("redis-server --bind 127.0.0.1 --port {port} {options}");
        Ok(Self { server: launch(folder.path(), port, &line)?, port, line, folder })
    }

    /// Three primaries.
    pub fn cluster() -> Result<Vec<Self>> {
        let nodes = (0..3)
            .map(|_| Self::start(&format!("--cluster-enabled yes --cluster-port {}", free_port()?)))
            .collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
        nodes[0].cli(&format!("--cluster create {} --cluster-yes", addresses.join(" ")))?;
        for node in &nodes {
            eventually("the cluster", || {
                Ok(node.cli("cluster info")?.contains("cluster_state:ok").then_some(()))
            })?;
        }
        Ok(nodes)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn cli(&self, line: &str) -> Result<String> {
        cli(self.folder.path(), self.port, line)
    }

    /// Kills it, and starts it again from its last `save`.
    pub fn roll_back(&mut self) -> Result<()> {
        self.server.kill();
        self.server = launch(self.folder.path(), self.port, &self.line)?;
        Ok(())
    }
}
