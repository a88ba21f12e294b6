//! What terminals say, and the bodies of what they are told.

use jiff::civil::DateTime;

use crate::{Frame, Header, Location, frame::MAX_BODY_BYTES, location::to_bcd, take, take_u16};

pub const TERMINAL_ACK: u16 = 0x0001;
pub const HEARTBEAT: u16 = 0x0002;
pub const DEREGISTER: u16 = 0x0003;
pub const ASK_TIME: u16 = 0x0004;
pub const REGISTER: u16 = 0x0100;
pub const AUTHENTICATE: u16 = 0x0102;
pub const POSITION: u16 = 0x0200;
pub const LOCATED: u16 = 0x0201;
pub const BATCH: u16 = 0x0704;
pub const PASS_THROUGH: u16 = 0x0900;
pub const ACK: u16 = 0x8001;
pub const RESEND_PARTS: u16 = 0x8003;
pub const TIME: u16 = 0x8004;
pub const REGISTERED: u16 = 0x8100;
pub const LOCATE: u16 = 0x8201;
pub const TEXT: u16 = 0x8300;

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    /// Of the message with this serial. A `result` of 0 is success.
    Ack {
        serial: u16,
        result: u8,
    },
    Heartbeat,
    Deregister,
    AskTime,
    Register(Registration<'a>),
    Authenticate {
        code: &'a [u8],
    },
    Positions(Positions<'a>),
    PassThrough {
        kind: u8,
        data: &'a [u8],
    },
    /// Also one that is encrypted, or only a part.
    Other,
    /// Too short for its id.
    Malformed,
}

#[derive(Debug, PartialEq)]
pub struct Registration<'a> {
    pub maker: &'a [u8],
    pub model: &'a [u8],
    pub device: &'a [u8],
    pub plate: &'a [u8],
}

impl Registration<'_> {
    pub fn describe(&self) -> serde_json::Value {
        let [maker, model, device, plate] =
            [self.maker, self.model, self.device, self.plate].map(crate::text);
        serde_json::json!({"maker": maker, "model": model, "device": device, "plate": plate})
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Positions<'a> {
    /// The serial of the request that they answer.
    pub answers: Option<u16>,
    /// They were kept while the terminal had no network.
    pub is_backlog: bool,
    is_batch: bool,
    /// What has not been read. In the end, what is too short to be a position.
    pub rest: &'a [u8],
}

/// A batch's count is often wrong, so it gives all the items that are whole.
impl<'a> Iterator for Positions<'a> {
    type Item = Location<'a>;

    fn next(&mut self) -> Option<Location<'a>> {
        let mut rest = self.rest;
        let length = if self.is_batch { take_u16(&mut rest)?.into() } else { rest.len() };
        Location::decode(rest.split_off(..length)?).inspect(|_| self.rest = rest)
    }
}

impl<'a> Message<'a> {
    pub fn decode(frame: &Frame<'a>) -> Self {
        Self::parse(&frame.header, frame.body).unwrap_or(Self::Malformed)
    }

    fn parse(header: &Header, mut body: &'a [u8]) -> Option<Self> {
        let positions = |answers, is_backlog, is_batch, rest| {
            let positions = Positions { answers, is_backlog, is_batch, rest };
            (is_batch || positions.clone().next().is_some()).then_some(Self::Positions(positions))
        };
        Some(match header.message_id {
            _ if header.is_encrypted || header.part.is_some() => Self::Other,
            TERMINAL_ACK => take(&mut body).map(|[high, low, _, _, result]| Self::Ack {
                serial: u16::from_be_bytes([high, low]),
                result,
            })?,
            HEARTBEAT => Self::Heartbeat,
            DEREGISTER => Self::Deregister,
            ASK_TIME => Self::AskTime,
            REGISTER => {
                let widths = match (header.version, body.len()) {
                    (Some(_), _) => [4, 11, 30, 30, 1],
                    (None, 37..) => [4, 5, 20, 7, 1],
                    (None, _) => [4, 5, 8, 7, 1],
                };
                let [_, maker, model, device, _] =
                    widths.map(|width: usize| body.split_off(..width.min(body.len())).unwrap_or_default());
                Self::Register(Registration { maker, model, device, plate: body })
            }
            AUTHENTICATE => {
                // The IMEI and the firmware follow it, unless the terminal keeps to the body of 2013.
                let counted = body.split_first().and_then(|(&length, rest)| rest.get(..length.into()));
                let code = counted.filter(|_| header.version.is_some()).unwrap_or(body);
                Self::Authenticate {
                    code: code
                        .split(|&byte| byte == 0)
                        .find(|code| !code.is_empty())
                        .unwrap_or_default()
                        .trim_ascii(),
                }
            }
            POSITION => positions(None, false, false, body)?,
            LOCATED => positions(Some(take_u16(&mut body)?), false, false, body)?,
            BATCH => positions(None, take::<3>(&mut body)?[2] == 1, true, body)?,
            PASS_THROUGH => Self::PassThrough { kind: *body.split_off_first()?, data: body },
            _ => Self::Other,
        })
    }
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Done = 0,
    Failed = 1,
    Malformed = 2,
}

/// For `ACK` and `TERMINAL_ACK`.
pub fn ack(of: &Header, verdict: Verdict) -> [u8; 5] {
    let ([a, b], [c, d]) = (of.serial.to_be_bytes(), of.message_id.to_be_bytes());
    [a, b, c, d, verdict as u8]
}

#[derive(Clone, Copy)]
pub enum Refusal {
    Taken = 3,
    Unknown = 4,
}

pub fn registered(of: &Header, outcome: Result<&[u8], Refusal>) -> Vec<u8> {
    [
        &of.serial.to_be_bytes()[..],
        &[outcome.map_or_else(|refusal| refusal as u8, |_| 0)],
        outcome.unwrap_or_default(),
    ]
    .concat()
}

/// Unlike all other times, it is in UTC.
pub fn time(utc: DateTime) -> [u8; 6] {
    to_bcd(utc)
}

/// To be shown, and perhaps read out. What GBK lacks becomes `?`, and what does not fit a frame is left out.
pub fn text(to: &Header, text: &str, is_spoken: bool) -> Vec<u8> {
    const SHOW: u8 = 1 << 2;
    const NOTICE: u8 = 3;
    let flags = SHOW | u8::from(is_spoken) << 3;
    let mut body = if to.version.is_some() { vec![flags | NOTICE, 1] } else { vec![flags] };
    for character in text.split_inclusive(|_| true) {
        let (bytes, _, is_missing) = encoding_rs::GBK.encode(character);
        let bytes = if is_missing { b"?" } else { &*bytes };
        if body.len() + bytes.len() > MAX_BODY_BYTES {
            break;
        }
        body.extend_from_slice(bytes);
    }
    body
}

pub fn read_text(header: &Header, body: &[u8]) -> String {
    crate::text(body.get(header.version.map_or(1, |_| 2)..).unwrap_or_default())
}

/// `part` is any of the message's. It asks for up to 255.
pub fn resend_parts(part: &Header, missing: &[u16]) -> Vec<u8> {
    let first = part.serial.wrapping_sub(part.part.map_or(0, |part| part.index.wrapping_sub(1)));
    let missing = &missing[..missing.len().min(255)];
    let count = (missing.len() as u16).to_be_bytes();
    let indexes = missing.iter().flat_map(|index| index.to_be_bytes());
    [&first.to_be_bytes()[..], &count[part.version.map_or(1, |_| 0)..]]
        .concat()
        .into_iter()
        .chain(indexes)
        .collect()
}
