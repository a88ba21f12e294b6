//! Simulated vehicles as JT/T 808 terminals. Each keeps a fix until it is acknowledged, and connects again by itself.

use std::{collections::VecDeque, io::Write, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail};
use ebbway_jt808::{
    Frame, Header, Location, Reader,
    message::{self, Verdict},
};
use ebbway_local::{text, wall_time_before};
use ebbway_simulator::Report;
use foldhash::HashMap;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{gateway::on_one_thread, service::raise_file_limit};

const FIRST_NUMBER: u64 = 13_900_000_000;
const UNACKNOWLEDGED: usize = 32;
const ANSWER_TIME: Duration = Duration::from_secs(10);
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(30);
const GIVING_UP: Duration = Duration::from_secs(120);
/// For the texts that the last fixes cause.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("the gateway refuses terminal {0}: {1}")]
struct Refused(ebbway_jt808::Terminal, &'static str);

struct Terminal {
    header: Header,
    plate: String,
    code: Option<Vec<u8>>,
    reports: mpsc::Receiver<Report>,
    /// Each with the serial that it was last sent under.
    unacknowledged: VecDeque<(u16, Report)>,
    latest: Option<Report>,
    out: Vec<u8>,
    heard_at: Instant,
}

pub fn number(vehicle: u32) -> ebbway_jt808::Terminal {
    (FIRST_NUMBER + u64::from(vehicle)).to_string().parse().expect("it has under 20 digits")
}

pub fn plate(vehicle: u32) -> String {
    format!("EB {vehicle:04}")
}

/// No fix is sent before its time.
pub fn drive(reports: impl Iterator<Item = Report>, gateway: &str) -> Result<()> {
    raise_file_limit();
    on_one_thread(async {
        let (mut senders, mut tasks, gateway, mut count) =
            (HashMap::default(), JoinSet::new(), Rc::<str>::from(gateway), 0);
        for report in reports {
            let early =
                Duration::from_micros((report.time.0 - wall_time_before(Duration::ZERO).0).max(0) as u64);
            let sender = senders.entry(report.vehicle).or_insert_with(|| {
                let (sender, reports) = mpsc::channel(UNACKNOWLEDGED);
                tasks.spawn_local(Terminal::run(report.vehicle, reports, gateway.clone()));
                sender
            });
            let hand_over = async {
                if !early.is_zero() {
                    sleep(early).await;
                }
                sender.send(report).await
            };
            tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => return ended?,
                Ok(()) = hand_over => count += 1,
            }
        }
        let terminals = text::count(std::mem::take(&mut senders).len() as u64, "terminal");
        while let Some(ended) = tasks.join_next().await {
            ended??;
        }
        text::tell(format_args!("{terminals} had {} acknowledged", text::count(count, "position")));
        Ok(())
    })
}

fn position(Report { time, point, speed_kmh, .. }: &Report) -> Vec<u8> {
    let time =
        jiff::Timestamp::from_microsecond(time.0).ok().map(|time| jiff::tz::offset(8).to_datetime(time));
    let ([lat, lon], mut body) =
        ([point.lat, point.lon].map(|degrees| (degrees * 1e6).round() as i32), Vec::new());
    Location {
        status: Location::UNDER_WAY,
        lat,
        lon,
        speed: (speed_kmh * 10.0).round() as u16,
        time,
        ..Location::default()
    }
    .encode(&mut body);
    body
}

impl Terminal {
    /// Every other one has the header of 2019.
    async fn run(vehicle: u32, reports: mpsc::Receiver<Report>, gateway: Rc<str>) -> Result<()> {
        let terminal = number(vehicle);
        let header = Header {
            message_id: 0,
            version: (vehicle % 2 == 1).then_some(1),
            terminal,
            serial: 0,
            is_encrypted: false,
            part: None,
        };
        let (code, unacknowledged, latest, out) = Default::default();
        let mut this = Self {
            header,
            plate: plate(vehicle),
            code,
            reports,
            unacknowledged,
            latest,
            out,
            heard_at: Instant::now(),
        };
        loop {
            match this.connect(&gateway).await {
                Err(error) if !error.is::<Refused>() && this.heard_at.elapsed() < GIVING_UP => {
                    sleep(Duration::from_millis(500)).await
                }
                result => return result.with_context(|| format!("cannot report to {gateway}")),
            }
        }
    }

    fn say(&mut self, message_id: u16, body: &[u8]) -> u16 {
        self.header.serial = self.header.serial.wrapping_add(1);
        Frame { header: Header { message_id, ..self.header }, body }.encode(&mut self.out);
        self.header.serial
    }

    fn log_in(&mut self) {
        let is_long = self.header.version.is_some();
        match self.code.clone() {
            None => self.say(
                message::REGISTER,
                &[&vec![0; if is_long { 76 } else { 37 }][..], self.plate.as_bytes()].concat(),
            ),
            Some(code) if is_long => {
                self.say(message::AUTHENTICATE, &[&[code.len() as u8], &code[..], &[b'0'; 35]].concat())
            }
            Some(code) => self.say(message::AUTHENTICATE, &code),
        };
    }

    /// At its end the terminal deregisters, so that a later simulation can register again.
    async fn connect(&mut self, gateway: &str) -> Result<()> {
        let mut stream = timeout(ANSWER_TIME, TcpStream::connect(gateway)).await??;
        stream.set_nodelay(true)?;
        let (mut reader, mut buffer, mut phase) = (Reader::default(), vec![0; 1024], Phase::LoggingIn);
        self.out.clear();
        self.log_in();
        let mut active_at = Instant::now();
        while phase != Phase::Gone {
            stream.write_all(&std::mem::take(&mut self.out)).await?;
            let is_waiting =
                !self.unacknowledged.is_empty() || matches!(phase, Phase::LoggingIn | Phase::Leaving);
            let patience = if is_waiting {
                ANSWER_TIME
            } else if phase == Phase::Parked {
                LINGER
            } else {
                HEARTBEAT_PERIOD
            };
            tokio::select! {
                report = self.reports.recv(), if phase == Phase::Driving && self.unacknowledged.len() < UNACKNOWLEDGED => match report {
                    Some(report) => {
                        let serial = self.say(message::POSITION, &position(&report));
                        self.unacknowledged.push_back((serial, report));
                        self.latest = Some(report);
                        active_at = if is_waiting { active_at } else { Instant::now() };
                    }
                    None => (phase, active_at) = (Phase::Parked, Instant::now()),
                },
                read = timeout_at(active_at + patience, stream.read(&mut buffer)) => {
                    active_at = Instant::now();
                    match read {
                        Ok(Ok(length @ 1..)) => {
                            let mut frames = Vec::new();
                            reader.read(&buffer[..length], |frame| frames.extend(frame.map(|frame| (frame.header, frame.body.to_vec()))));
                            frames.iter().try_for_each(|(header, body)| self.hear(header, body, &mut phase))?;
                        }
                        _ if phase == Phase::Leaving => break,
                        Err(_) if !is_waiting && phase == Phase::Parked => {
                            self.say(message::DEREGISTER, &[]);
                            phase = Phase::Leaving;
                        }
                        Err(_) if !is_waiting => _ = self.say(message::HEARTBEAT, &[]),
                        _ => bail!("the gateway has gone, or does not answer"),
                    }
                }
            }
        }
        Ok(())
    }

    fn hear(&mut self, header: &Header, body: &[u8], phase: &mut Phase) -> Result<()> {
        let (terminal, word) = (self.header.terminal, |high, low| u16::from_be_bytes([high, low]));
        self.heard_at = Instant::now();
        match (header.message_id, body) {
            (message::REGISTERED, [_, _, 0, code @ ..]) => {
                self.code = Some(code.into());
                self.log_in();
            }
            (message::REGISTERED, [_, _, 3, ..]) => bail!(Refused(
                terminal,
                "it has a code already; `ebbway terminal reset` lets it register again"
            )),
            (message::REGISTERED, _) => {
                bail!(Refused(terminal, "it is not enrolled; `ebbway terminal enrol` lets it in"))
            }
            (message::ACK, &[a, b, c, d, result]) => match (word(c, d), result) {
                (message::AUTHENTICATE, 0) => {
                    *phase = Phase::Driving;
                    let again = std::mem::take(&mut self.unacknowledged).into_iter();
                    self.unacknowledged = again
                        .map(|(_, report)| (self.say(message::POSITION, &position(&report)), report))
                        .collect();
                }
                (message::AUTHENTICATE, _) => {
                    self.code = None;
                    self.log_in();
                }
                (message::DEREGISTER, _) => *phase = Phase::Gone,
                (message::POSITION, 0) => self.unacknowledged.retain(|(serial, _)| *serial != word(a, b)),
                _ => {}
            },
            (message::TEXT, _) => {
                let text = message::read_text(header, body);
                writeln!(std::io::stdout(), "{}", serde_json::json!({"terminal": terminal, "text": text}))?;
                self.say(message::TERMINAL_ACK, &message::ack(header, Verdict::Done));
            }
            (message::LOCATE, _) => {
                let body =
                    self.latest.map(|latest| [&header.serial.to_be_bytes()[..], &position(&latest)].concat());
                body.into_iter().for_each(|body| _ = self.say(message::LOCATED, &body));
            }
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    LoggingIn,
    Driving,
    Parked,
    Leaving,
    Gone,
}
