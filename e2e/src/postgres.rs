use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    measure::Usage,
    server::{Server, command, free_port, output},
};

pub const PASSWORD: &str = "postgres-password-9Wk";
/// The server refuses to run as root.
const NOBODY: u32 = 65534;

/// A real PostgreSQL. The user `postgres` needs no password, and `fleet` needs one and TLS.
pub struct Postgres {
    pub port: u16,
    pub server: Server,
    /// Has the server's `cert.pem`.
    pub folder: TempDir,
    host: String,
    settings: String,
}

fn program(folder: &TempDir, line: &str) -> Result<Command> {
    let versions = fs::read_dir("/usr/lib/postgresql").context("`make test` installs PostgreSQL")?;
    let binaries = versions
        .flatten()
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists());
    let mut command = command(folder.path(), line);
    command.env("PATH", std::env::join_paths(binaries.max().into_iter().chain([PathBuf::from("/usr/bin")]))?);
    if rustix::process::geteuid().is_root() {
        chown(folder.path(), Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(command)
}

fn launch(folder: &TempDir, host: &str, port: u16, settings: &str) -> Result<Server> {
    let line =
        format!("postgres -D data -h {host} -p {port} -c unix_socket_directories= -c ssl=on {settings}");
    let mut server = Server::start(&mut program(folder, &line)?, &folder.path().join("postgres.log"))?;
    server.await_ready(|| {
        program(folder, &format!("pg_isready -h {host} -p {port}"))
            .and_then(|mut ask| output(&mut ask))
            .is_ok()
    })?;
    Ok(server)
}

impl Postgres {
    /// It does not wait for the disk.
    pub fn start() -> Result<Self> {
        Self::start_on("127.0.0.1", "-c fsync=off")
    }

    pub fn start_on(host: &str, settings: &str) -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        output(&mut program(
            &folder,
            "initdb data --no-sync --username postgres --encoding UTF8 --locale C.UTF-8",
        )?)?;
        output(&mut program(&folder, crate::server::CERTIFICATE)?)?;
        output(&mut program(&folder, "cp cert.pem data/server.crt")?)?;
        output(&mut program(&folder, "cp key.pem data/server.key")?)?;
        fs::write(
            folder.path().join("data/pg_hba.conf"),
            "host all postgres all trust\nhostssl all fleet all scram-sha-256\n",
        )?;
        let this = Self {
            server: launch(&folder, host, port, settings)?,
            port,
            folder,
            host: host.into(),
            settings: settings.into(),
        };
        this.sql(&format!(
            "CREATE USER fleet PASSWORD '{PASSWORD}'; GRANT CREATE ON DATABASE postgres TO fleet"
        ))?;
        Ok(this)
    }

    /// As a topology has it.
    pub fn connection(&self) -> Value {
        json!({"url": format!("postgres://{}:{}/postgres", self.host, self.port), "username": "postgres", "schema": "public"})
    }

    /// A line for each row, with `|` between its columns.
    pub fn sql(&self, sql: &str) -> Result<String> {
        Ok(output(self.client("psql -X -qAt")?.args(["-c", sql]).env("PGTZ", "UTC"))?.trim().into())
    }

    pub fn dump(&self, to: &Path) -> Result<()> {
        Ok(fs::write(to, output(&mut self.client("pg_dump --no-owner --no-privileges")?)?)?)
    }

    pub fn restore(&self, dump: &Path) -> Result<()> {
        output(self.client("psql -X -v ON_ERROR_STOP=1")?.stdin(fs::File::open(dump)?)).map(drop)
    }

    fn client(&self, line: &str) -> Result<Command> {
        program(&self.folder, &format!("{line} -h {} -p {} -U postgres", self.host, self.port))
    }

    /// Of all its processes, whose shared memory counts once. The memory is that of this moment.
    pub fn usage(&self) -> Result<Usage> {
        let id = self.server.id();
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        let of = |id: u32| {
            let (usage, maps) = (
                Usage::so_far(&[id], Instant::now()).ok()?,
                fs::read_to_string(format!("/proc/{id}/smaps_rollup")).ok()?,
            );
            let kib: f64 = maps
                .lines()
                .find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"))?
                .trim()
                .parse()
                .ok()?;
            Some((usage.cpu_s, kib / 1024.0))
        };
        let all =
            Vec::from_iter(children.split(' ').filter_map(|id| id.parse().ok()).chain([id]).filter_map(of));
        Ok(Usage {
            cpu_s: all.iter().map(|one| one.0).sum(),
            wall_s: 0.0,
            peak_mib: all.iter().map(|one| one.1).sum(),
        })
    }

    /// Stops it as a crash would, runs a line of shell beside its folder `data`, and starts it again.
    pub fn crash_and(&mut self, script: &str) -> Result<()> {
        self.server.signal("QUIT")?;
        self.server.await_exit()?;
        output(program(&self.folder, "sh -c")?.arg(script))?;
        self.server = launch(&self.folder, &self.host, self.port, &self.settings)?;
        Ok(())
    }
}

/// A kill would leave its other processes and its shared memory behind.
impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.server.signal("QUIT").and_then(|()| self.server.await_exit());
    }
}
