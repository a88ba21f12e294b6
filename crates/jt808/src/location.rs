//! The body of a position report.

use jiff::civil::DateTime;

use crate::{take, take_u16};

const IGNITION: u32 = 1;
const HAS_FIX: u32 = 1 << 1;
const SOUTH: u32 = 1 << 2;
const WEST: u32 = 1 << 3;
const SHIFTED: u32 = 1 << 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location<'a> {
    pub alarms: u32,
    pub status: u32,
    /// Millionths of a degree, with their signs.
    pub lat: i32,
    pub lon: i32,
    pub altitude_m: i16,
    /// Tenths of a km/h.
    pub speed: u16,
    pub heading: u16,
    /// By the terminal's clock. `None` if there is no such date.
    pub time: Option<DateTime>,
    pub extras: &'a [u8],
}

pub(crate) fn to_bcd(time: DateTime) -> [u8; 6] {
    [(time.year() % 100) as i8, time.month(), time.day(), time.hour(), time.minute(), time.second()]
        .map(|part| ((part as u8 / 10) << 4) | (part as u8 % 10))
}

fn from_bcd(bytes: [u8; 6]) -> Option<DateTime> {
    let [year, month, day, hour, minute, second] = bytes.map(|byte| ((byte >> 4) * 10 + (byte & 15)) as i8);
    let is_decimal = bytes.iter().all(|byte| byte >> 4 < 10 && byte & 15 < 10);
    DateTime::new(2000 + i16::from(year), month, day, hour, minute, second, 0).ok().filter(|_| is_decimal)
}

impl<'a> Location<'a> {
    /// The status of one that has a fix, with its engine on.
    pub const UNDER_WAY: u32 = IGNITION | HAS_FIX;

    pub fn decode(mut body: &'a [u8]) -> Option<Self> {
        let (alarms, status) = (u32::from_be_bytes(take(&mut body)?), u32::from_be_bytes(take(&mut body)?));
        // Some terminals send a negative number as well as the flag.
        let signed = |bytes, flag| match i32::from_be_bytes(bytes) {
            number if status & flag != 0 && number > 0 => -number,
            number => number,
        };
        Some(Self {
            alarms,
            status,
            lat: signed(take(&mut body)?, SOUTH),
            lon: signed(take(&mut body)?, WEST),
            altitude_m: take_u16(&mut body)? as i16,
            speed: take_u16(&mut body)?,
            heading: take_u16(&mut body)?,
            time: from_bcd(take(&mut body)?),
            extras: body,
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let status = self.status | if self.lat < 0 { SOUTH } else { 0 } | if self.lon < 0 { WEST } else { 0 };
        out.extend(
            [self.alarms, status, self.lat.unsigned_abs(), self.lon.unsigned_abs()]
                .map(u32::to_be_bytes)
                .as_flattened(),
        );
        out.extend([self.altitude_m as u16, self.speed, self.heading].map(u16::to_be_bytes).as_flattened());
        out.extend(self.time.map_or([0; 6], to_bcd));
        out.extend(self.extras);
    }

    pub fn has_ignition(&self) -> bool {
        self.status & IGNITION != 0
    }

    pub fn is_on_earth(&self) -> bool {
        self.lat.unsigned_abs() <= 90_000_000 && self.lon.unsigned_abs() <= 180_000_000
    }

    pub fn is_valid(&self) -> bool {
        self.status & HAS_FIX != 0 && self.time.is_some() && self.is_on_earth()
    }

    /// The standards call its coordinates encrypted, which in practice means GCJ-02.
    pub fn is_shifted(&self) -> bool {
        self.status & SHIFTED != 0
    }

    /// Each with its id, up to the first that is broken.
    pub fn extras(&self) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        let mut rest = self.extras;
        std::iter::from_fn(move || {
            let [id, length] = take(&mut rest)?;
            Some((id, rest.split_off(..length.into())?))
        })
        .fuse()
    }
}
