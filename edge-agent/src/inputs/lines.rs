//! Lines from a socket or a serial port.

use std::{io, time::Duration};

use anyhow::{Context, Result};
use ebbway_crds::{Format, Serial, Source};
use ebbway_records::nmea::Receiver;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    net::{TcpListener, TcpStream, UdpSocket},
    task::JoinSet,
};
use tokio_serial::SerialPortBuilderExt;

use crate::inbox::Slot;

pub const MAX_MESSAGE_BYTES: usize = 64 << 10;
pub const TOO_LONG: &str = "it is longer than 64 KiB, and only its start is kept";
const MAX_CONNECTIONS: usize = 128;
/// A device that loses its power closes nothing.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));

/// Many serial devices end their lines with a carriage return alone.
pub fn is_line_end(byte: &u8) -> bool {
    b"\r\n".contains(byte)
}

pub fn is_cut(line: &[u8]) -> bool {
    line.len() == MAX_MESSAGE_BYTES && !line.last().is_some_and(is_line_end)
}

async fn read_line(reader: &mut BufReader<impl AsyncRead + Unpin>, line: &mut Vec<u8>) -> io::Result<()> {
    while line.len() < MAX_MESSAGE_BYTES
        && !line.last().is_some_and(is_line_end)
        && !reader.fill_buf().await?.is_empty()
    {
        let length = ebbway_files::line_length(reader.buffer()).min(MAX_MESSAGE_BYTES - line.len());
        line.extend_from_slice(&reader.buffer()[..length]);
        reader.consume(length);
    }
    Ok(())
}

#[derive(Clone)]
pub struct Lines {
    slot: Slot,
    format: Format,
    /// The header that a CSV device may send as it starts.
    header: Vec<String>,
    nmea: Receiver,
}

impl Lines {
    pub fn new(source: &Source, slot: &Slot, gateway: &str) -> Self {
        Self {
            slot: slot.clone(),
            format: source.format,
            header: source.columns.clone().unwrap_or_default(),
            nmea: Receiver::new(gateway),
        }
    }

    pub async fn connect(self, address: &str) -> Result<()> {
        let stream = super::connect(address).await?;
        self.slot.set_up(true);
        Ok(self.read_stream(stream).await?)
    }

    pub async fn listen(self, address: &str) -> Result<()> {
        let (listener, mut connections) = (
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?,
            JoinSet::new(),
        );
        self.slot.set_up(true);
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    match accepted {
                        Ok((stream, _)) => _ = connections.spawn_local(self.clone().read_stream(stream)),
                        // Ending here would close the connections that are open.
                        Err(error) => {
                            self.slot.complain(format_args!("cannot take a connection: {error}"));
                            tokio::time::sleep(Duration::from_millis(100)).await;
                        }
                    }
                    if connections.len() == MAX_CONNECTIONS {
                        self.slot.complain(format_args!("it has {MAX_CONNECTIONS} connections, so more must wait"));
                    }
                }
                Some(_) = connections.join_next() => {}
            }
        }
    }

    async fn read_stream(self, stream: TcpStream) -> io::Result<()> {
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        self.read(stream, true).await
    }

    pub async fn read_port(self, Serial { device, baud }: &Serial) -> Result<()> {
        let port = tokio_serial::new(device, *baud)
            .open_native_async()
            .with_context(|| format!("cannot open {device}"))?;
        self.slot.set_up(true);
        self.read(port, false).await.with_context(|| format!("cannot read {device}"))
    }

    pub async fn receive(mut self, address: &str) -> Result<()> {
        let socket = UdpSocket::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let mut datagram = Vec::with_capacity(MAX_MESSAGE_BYTES);
        self.slot.set_up(true);
        loop {
            datagram.clear();
            self.slot.count_bytes(socket.recv_buf(&mut datagram).await?);
            for line in datagram.split(is_line_end) {
                self.take(line, 0, false).await;
            }
        }
    }

    pub async fn read(mut self, reader: impl AsyncRead + Unpin, can_wait: bool) -> io::Result<()> {
        let (mut reader, mut line, mut is_overlong) =
            (BufReader::with_capacity(2048, reader), Vec::new(), false);
        for number in 1.. {
            line.clear();
            let read = read_line(&mut reader, &mut line).await;
            self.slot.count_bytes(line.len());
            let is_whole = line.last().is_some_and(is_line_end);
            if std::mem::replace(&mut is_overlong, !is_whole) {
                // The rest of a line that has been rejected.
            } else if is_cut(&line) {
                self.slot.reject(&line, TOO_LONG).await;
            } else if is_whole || self.format != Format::Csv {
                self.take(&line, number, can_wait).await;
            } else if !line.is_empty() {
                self.slot
                    .reject(&line, "the input ended before the line did, so its last number may be cut short")
                    .await;
            }
            read?;
            if line.is_empty() {
                break;
            }
        }
        Ok(())
    }

    pub async fn take(&mut self, line: &[u8], number: u64, can_wait: bool) {
        match self.record(line) {
            Ok(None) => {}
            Ok(Some(text)) if can_wait => self.slot.put(text, number, None).await,
            Ok(Some(text)) => self.slot.offer(text).await,
            Err(reason) => self.slot.reject(line, reason).await,
        }
    }

    pub fn record(&mut self, line: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
        let line = ebbway_records::without_line_end(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
        let mut cells = line.split(|byte| b",;\t|".contains(byte)).map(<[u8]>::trim_ascii);
        let is_header = self.format == Format::Csv
            && self
                .header
                .iter()
                .all(|name| cells.next().is_some_and(|cell| cell.eq_ignore_ascii_case(name.as_bytes())));
        match self.format {
            _ if line.trim_ascii().is_empty() || is_header => Ok(None),
            Format::Nmea => self.nmea.read(line),
            _ => Ok(Some(line.into())),
        }
    }
}
