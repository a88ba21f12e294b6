use serde::{Deserialize, Serialize};

/// The kinds of reason for which a record is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    Malformed,
    BadKey,
    BadTime,
    BadNumber,
    NoFix,
    ImpossibleDate,
    ImpossibleJump,
    Withdrawn,
    /// An event that its sink refused.
    Undeliverable,
}

impl Fault {
    /// As it is spelled in JSON.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::BadKey => "bad key",
            Self::BadTime => "unreadable time",
            Self::BadNumber => "bad number",
            Self::NoFix => "no position",
            Self::ImpossibleDate => "impossible date",
            Self::ImpossibleJump => "impossible jump",
            Self::Withdrawn => "dated too far ahead",
            Self::Undeliverable => "refused by its sink",
        }
    }
}

/// A record that was not used, whole, with where it came from and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// The name of the input.
    pub input: String,
    pub line: u64,
    pub fault: Fault,
    pub reason: String,
    pub text: String,
    /// The text is escaped or cut short, and might be read as a good record.
    #[serde(skip)]
    pub is_altered: bool,
}

impl Rejection {
    pub fn new(input: &str, line: u64, fault: Fault, reason: String, text: &[u8]) -> Self {
        let (text, is_altered) = (text.strip_suffix(b"\r").unwrap_or(text), str::from_utf8(text).is_err());
        // Escaping keeps the bytes that are not text, where replacing them would lose them.
        let text = text
            .utf8_chunks()
            .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
            .collect();
        Self { input: input.into(), line, fault, reason, text, is_altered }
    }
}

/// Boxed, so that the results of the hot path stay small.
pub(crate) type Refusal = Box<(Fault, String)>;

#[cold]
pub(crate) fn refuse(fault: Fault, reason: std::fmt::Arguments) -> Refusal {
    Box::new((fault, reason.to_string()))
}

/// A cell as it can be shown in a message: quoted, escaped and short.
pub(crate) fn shown(cell: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&cell[..cell.len().min(60)]))
}
