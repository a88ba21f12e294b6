use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use crate::server::{Server, free_port, output};

pub const KEY_ID: &str = "fleet";
pub const KEY: &str = "s3-key-5Rd";

/// SeaweedFS, with the empty bucket `fleet`.
pub struct S3 {
    pub endpoint: String,
    pub server: Server,
    _folder: TempDir,
}

impl S3 {
    pub fn start() -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        let user = json!({"name": KEY_ID, "credentials": [{"accessKey": KEY_ID, "secretKey": KEY}], "actions": ["Admin", "Read", "Write", "List"]});
        fs::write(folder.path().join("users.json"), json!({"identities": [user]}).to_string())?;
        let mut command = Command::new(crate::tool("archive/bin/weed"));
        let fixed = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32 \
            -volume.minFreeSpace=0 -s3 -s3.config=users.json -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock";
        command.current_dir(&folder).args(fixed.split_whitespace()).arg(format!("-s3.port={port}"));
        for name in [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        ] {
            command.arg(format!("-{name}={}", free_port()?));
        }
        let (mut server, endpoint) =
            (Server::start(&mut command, &folder.path().join("s3.log"))?, format!("http://127.0.0.1:{port}"));
        let make_bucket = format!(
            "curl --fail --noproxy * --aws-sigv4 aws:amz:us-east-1:s3 --user {KEY_ID}:{KEY} -H x-amz-content-sha256:UNSIGNED-PAYLOAD -X PUT {endpoint}/fleet"
        );
        server.await_ready(|| output(&mut crate::server::command(folder.path(), &make_bucket)).is_ok())?;
        Ok(Self { endpoint, server, _folder: folder })
    }
}

/// A line for each row, with commas between its columns.
pub fn duckdb(folder: &Path, sql: &str) -> Result<String> {
    Ok(output(
        Command::new(crate::tool("archive/bin/duckdb"))
            .args(["-csv", "-noheader", "-c", sql])
            .current_dir(folder),
    )?
    .trim()
    .replace('\r', ""))
}
