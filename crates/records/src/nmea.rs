//! NMEA 0183 from a satellite receiver. Each RMC sentence with a fix becomes a record.

use serde::Serialize;
use smallvec::SmallVec;

const KMH_PER_KNOT: f64 = 1.852;
/// Receivers send GGA before or after the RMC of the same second.
const GGA_SERVES_FOR_S: f64 = 2.0;

#[derive(Clone)]
pub struct Receiver {
    id: String,
    /// The latest GGA's second of the day, and its altitude, satellites and HDOP.
    quality: Option<(f64, [Option<f64>; 3])>,
}

#[derive(Serialize)]
struct Record<'a> {
    id: &'a str,
    time: &'a str,
    lat: f64,
    lon: f64,
    speed: Option<f64>,
    heading: Option<f64>,
    altitude: Option<f64>,
    satellites: Option<u32>,
    hdop: Option<f64>,
}

/// `ddmm.mm` or `dddmm.mm`.
fn degrees(text: &str, side: &str, [positive, negative]: [&str; 2]) -> Option<f64> {
    let number = text.parse::<f64>().ok().filter(|number| (0.0..1e5).contains(number))?;
    let whole = f64::from(number as u32 / 100);
    let minutes = Some(number - whole * 100.0).filter(|minutes| *minutes < 60.0)?;
    let degrees = ((whole + minutes / 60.0) * 1e8).round() / 1e8;
    (side == positive).then_some(degrees).or((side == negative).then_some(-degrees))
}

/// The three pairs of digits in a date or a time, the last with its fraction.
fn pairs(text: &str) -> Option<[&str; 3]> {
    let is_plain = text.len() >= 6
        && text.bytes().enumerate().all(|(at, byte)| byte.is_ascii_digit() || at == 6 && byte == b'.');
    is_plain.then(|| [&text[..2], &text[2..4], text[4..].trim_end_matches('.')])
}

fn second_of_day(text: &str) -> Option<f64> {
    pairs(text)?.iter().try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))
}

impl Receiver {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), quality: None }
    }

    /// `None` for a comment, another sentence, or one with no fix.
    pub fn read(&mut self, line: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
        // A port that is opened in mid-sentence, or that mixes in binary, has noise before the start.
        let Some(start) = memchr::memrchr(b'$', line).filter(|_| !line.starts_with(b"#")) else {
            return Ok(None);
        };
        let sentence = &line[start + 1..];
        let kind = sentence.get(2..6).filter(|_| !sentence.starts_with(b"P"));
        if !matches!(kind, Some(b"RMC," | b"GGA,")) {
            return Ok(None);
        }
        let (body, checksum) = str::from_utf8(sentence)
            .ok()
            .and_then(|text| text.split_once('*'))
            .ok_or("the sentence has no checksum")?;
        if checksum.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok())
            != Some(body.bytes().fold(0, |sum, byte| sum ^ byte))
        {
            return Err("the sentence's checksum is wrong");
        }
        let fields = SmallVec::<_, 16>::from_iter(body.split([',']));
        let field = |index: usize| fields.get(index).copied().unwrap_or_default();
        let number = |index| field(index).parse::<f64>().ok();
        if kind == Some(b"GGA,") {
            self.quality = second_of_day(field(1))
                .filter(|_| number(6) > Some(0.0))
                .map(|second| (second, [9, 7, 8].map(number)));
            return Ok(None);
        }
        if field(2) != "A" || field(12) == "N" {
            return Ok(None);
        }
        let ([hour, minute, second], [day, month, year]) =
            pairs(field(1)).zip(pairs(field(9))).ok_or("the sentence has no date or time")?;
        let position = degrees(field(3), field(4), ["N", "S"]).zip(degrees(field(5), field(6), ["E", "W"]));
        let (lat, lon) = position.ok_or("the sentence has no position")?;
        let is_recent = |(at, _): &(f64, _)| {
            second_of_day(field(1)).is_some_and(|now| (now - at).rem_euclid(86_400.0) <= GGA_SERVES_FOR_S)
        };
        let [altitude, satellites, hdop] =
            self.quality.filter(is_recent).map_or([None; 3], |(_, quality)| quality);
        let century = if year < "80" { "20" } else { "19" };
        let record = Record {
            id: &self.id,
            time: &[century, year, "-", month, "-", day, "T", hour, ":", minute, ":", second, "Z"].concat(),
            lat,
            lon,
            speed: number(7).map(|knots| (knots * KMH_PER_KNOT * 1e6).round() / 1e6),
            heading: number(8),
            altitude,
            satellites: satellites.map(|count| count as u32),
            hdop,
        };
        Ok(serde_json::to_vec(&record).ok())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sentence(body: &str) -> Vec<u8> {
        format!("${body}*{:02X}", body.bytes().fold(0, |sum, byte| sum ^ byte)).into()
    }

    const FIX: &str = "BDRMC,235959.50,A,3330.0000,S,07045.0000,W,10.0,270.5,311226,,,A";

    #[test]
    fn a_fix_takes_the_quality_of_the_gga_before_it() {
        let mut receiver = Receiver::new("van");
        assert_eq!(
            receiver.read(&sentence("GNGGA,235958.50,3330.0,S,07045.0,W,1,09,0.9,520.5,M,,M,,")),
            Ok(None)
        );
        let record = receiver.read(&[b"\xb5b$\x01", &sentence(FIX)[..]].concat()).unwrap().unwrap();
        let expected = json!({
            "id": "van", "time": "2026-12-31T23:59:59.50Z", "lat": -33.5, "lon": -70.75, "speed": 18.52,
            "heading": 270.5, "altitude": 520.5, "satellites": 9, "hdop": 0.9,
        });
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&record).unwrap(), expected);
    }

    #[test]
    fn no_damaged_sentence_gives_a_fix() {
        let (whole, mut receiver) = (sentence(FIX), Receiver::new("van"));
        for place in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[place] ^= 1 << (place % 4);
            assert!(
                !matches!(receiver.read(&damaged), Ok(Some(_)))
                    && !matches!(receiver.read(&whole[..place]), Ok(Some(_))),
                "{place}"
            );
        }
        for (right, wrong) in [
            (",A,3", ",V,3"),
            (",,,A", ",,,N"),
            ("3330.0", "3375.0"),
            ("311226", "é1226"),
            ("BDRMC", "PGRMC"),
        ] {
            assert!(!matches!(receiver.read(&sentence(&FIX.replace(right, wrong))), Ok(Some(_))), "{wrong}");
        }
    }
}
