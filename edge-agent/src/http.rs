//! Health and metrics. The workers' HTTP server would take a tenth of the agent's memory.

use std::{io, rc::Rc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

use crate::counts::{Counts, INPUT_UP, SPOOL_FULL};

const PATIENCE: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 8192;

/// One request at a time.
pub async fn serve(listener: TcpListener, counts: Rc<Counts>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = timeout(PATIENCE, answer(stream, &counts)).await,
            Err(_) => sleep(PATIENCE).await,
        }
    }
}

async fn answer(stream: TcpStream, counts: &Counts) -> io::Result<()> {
    let (mut stream, mut bytes) = (stream.take(MAX_REQUEST_BYTES), Vec::new());
    while stream.read_buf(&mut bytes).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes).map_err(io::Error::other)?.is_complete() {
            let is_ready = !counts.values(INPUT_UP).contains(&0) && counts.get(SPOOL_FULL, "") != Some(1);
            let (status, body) = match request.path.and_then(|path| path.split('?').next()) {
                Some("/healthz") => ("200 OK", "alive\n".into()),
                Some("/readyz") if is_ready => ("200 OK", "ready\n".into()),
                Some("/readyz") => ("503 Service Unavailable", "not ready\n".into()),
                Some("/metrics") => ("200 OK", counts.text()),
                _ => ("404 Not Found", String::new()),
            };
            let head = format!(
                "HTTP/1.0 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            return stream.get_mut().write_all((head + &body).as_bytes()).await;
        }
    }
    Ok(())
}
