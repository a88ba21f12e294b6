use std::{path::Path, process::Command};

use anyhow::Result;
use tempfile::TempDir;

use crate::server::{Server, free_port, output};

pub const KEY_ID: &str = "fleet";
pub const KEY: &str = "s3-key-5Rd";

/// MinIO, with the empty bucket `fleet`.
pub struct S3 {
    pub endpoint: String,
    pub server: Server,
    _folder: TempDir,
}

impl S3 {
    pub fn start() -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_port()?);
        let mut command = Command::new(crate::tool("archive/bin/minio"));
        command
            .current_dir(&folder)
            .args(["server", "data", "--certs-dir=certs", &format!("--address=127.0.0.1:{port}")])
            .envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", KEY)])
            .envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]);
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
