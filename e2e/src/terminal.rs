//! A JT/T 808 terminal on loopback that says just what a test tells it to.

use std::{
    collections::VecDeque,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use anyhow::{Result, ensure};
use ebbway_jt808::{Frame, Header, Location, Reader, message::*};
use socket2::{Domain, Socket, Type};

pub fn header(number: u64, message_id: u16, serial: u16) -> Header {
    let terminal = number.to_string().parse().expect("a number has at most 20 digits");
    Header { message_id, version: None, terminal, serial, is_encrypted: false, part: None }
}

pub fn frame(number: u64, message_id: u16, serial: u16, body: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    Frame { header: header(number, message_id, serial), body }.encode(&mut wire);
    wire
}

pub fn fix(second: i64, [lon, lat]: [f64; 2], speed_kmh: u16) -> Location<'static> {
    let time = jiff::Timestamp::from_second(second).ok().map(|time| jiff::tz::offset(8).to_datetime(time));
    let [lat, lon] = [lat, lon].map(|degrees| (degrees * 1e6).round() as i32);
    Location { status: Location::UNDER_WAY, lat, lon, speed: 10 * speed_kmh, time, ..Location::default() }
}

pub fn position(location: &Location) -> Vec<u8> {
    let mut body = Vec::new();
    location.encode(&mut body);
    body
}

pub fn batch(locations: &[Location], is_backlog: bool) -> Vec<u8> {
    let items = locations
        .iter()
        .map(position)
        .flat_map(|body| [(body.len() as u16).to_be_bytes().to_vec(), body].concat());
    [0, locations.len() as u8, is_backlog.into()].into_iter().chain(items).collect()
}

pub struct Terminal {
    pub number: u64,
    pub stream: TcpStream,
    reader: Reader,
    heard: VecDeque<(Header, Vec<u8>)>,
    serial: u16,
}

impl Terminal {
    pub fn connect(address: &str, number: u64) -> Result<Self> {
        let (address, socket) =
            (address.parse::<SocketAddr>()?, Socket::new(Domain::IPV4, Type::STREAM, None)?);
        // One address has ports for only some of a large fleet.
        socket.bind(&SocketAddr::from(([127, 0, 0, 1 + (number % 200) as u8], 0)).into())?;
        socket.connect(&address.into())?;
        let stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(Duration::from_secs(90)))?;
        stream.set_nodelay(true)?;
        Ok(Self { number, stream, reader: Reader::default(), heard: VecDeque::new(), serial: 0 })
    }

    /// One that has registered and authenticated, and its code.
    pub fn join(address: &str, number: u64) -> Result<(Self, Vec<u8>)> {
        let mut terminal = Self::connect(address, number)?;
        let code = terminal.register()?.map_err(|result| anyhow::anyhow!("registering gave {result}"))?;
        ensure!(terminal.ask(AUTHENTICATE, &code)? == 0);
        Ok((terminal, code))
    }

    pub fn say(&mut self, message_id: u16, body: &[u8]) -> Result<()> {
        self.serial = self.serial.wrapping_add(1);
        Ok(self.stream.write_all(&frame(self.number, message_id, self.serial, body))?)
    }

    /// Fails once the connection has ended.
    pub fn hear(&mut self) -> Result<(Header, Vec<u8>)> {
        loop {
            if let Some(message) = self.heard.pop_front() {
                return Ok(message);
            }
            let mut buffer = [0; 2048];
            let length = self.stream.read(&mut buffer)?;
            ensure!(length > 0, "the connection has ended");
            self.reader.read(&buffer[..length], |frame| {
                self.heard.extend(frame.map(|frame| (frame.header, frame.body.to_vec())))
            });
        }
    }

    /// Waits for the gateway to close the connection.
    pub fn is_closed(&mut self) -> bool {
        let error = std::iter::repeat_with(|| self.hear()).find_map(Result::err);
        error.is_some_and(|error| {
            error
                .downcast_ref::<std::io::Error>()
                .is_none_or(|error| error.kind() != std::io::ErrorKind::WouldBlock)
        })
    }

    /// Returns the result in the acknowledgement.
    pub fn ask(&mut self, message_id: u16, body: &[u8]) -> Result<u8> {
        self.say(message_id, body)?;
        let (answer, body) = self.hear()?;
        let about = ack(&header(self.number, message_id, self.serial), Verdict::Done);
        ensure!(
            answer.message_id == ACK && body.len() == 5 && body[..4] == about[..4],
            "{answer:?} {body:?}"
        );
        Ok(body[4])
    }

    /// Returns the code, or the result that refuses one.
    pub fn register(&mut self) -> Result<Result<Vec<u8>, u8>> {
        self.say(REGISTER, &[&[0; 37][..], b"TEST"].concat())?;
        let (answer, body) = self.hear()?;
        ensure!(answer.message_id == REGISTERED && body.len() >= 3, "{answer:?}");
        Ok(if body[2] == 0 { Ok(body[3..].into()) } else { Err(body[2]) })
    }

    /// Waits for a text, and confirms it.
    pub fn text(&mut self) -> Result<String> {
        let (header, body) = self.hear()?;
        ensure!(header.message_id == TEXT, "{header:?}");
        self.say(TERMINAL_ACK, &ack(&header, Verdict::Done))?;
        Ok(read_text(&header, &body))
    }
}
