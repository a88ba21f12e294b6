//! What terminals are to be told. Every gateway hears every order, and the one that has the terminal carries it out.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use ebbway_jt808::Terminal;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_FOR_ONE: usize = 32;
const MAX_TERMINALS: usize = 100_000;

/// A line of JSON in the log. The tag of a notice is its version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "v1", rename_all = "camelCase")]
pub enum Notice {
    Order(Order),
    Answer(Answer),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub terminal: Terminal,
    /// An order that is repeated has the same.
    pub id: u64,
    /// In seconds since 1970.
    pub expires: i64,
    /// Without one, it asks for the terminal's position.
    pub text: Option<String>,
    pub speak: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub terminal: Terminal,
    pub id: u64,
    /// As in the terminal's acknowledgement, where 0 is success.
    pub result: u8,
    pub position: Option<Value>,
}

impl Order {
    /// The terminal has `wait` to connect and answer.
    pub fn new(terminal: Terminal, text: Option<String>, speak: bool, wait: Duration) -> Result<Self> {
        let bytes = text
            .iter()
            .flat_map(|text| text.chars())
            .map(|character| character.len_utf8().min(2))
            .sum::<usize>();
        ensure!(
            bytes <= 1020,
            "a text has at most 1,020 bytes, with two for a Chinese character, and this has {bytes}"
        );
        let id = getrandom::u64().ok().context("there are no random numbers")?;
        Ok(Self {
            terminal,
            id,
            expires: (SystemTime::UNIX_EPOCH.elapsed()? + wait).as_secs() as i64,
            text,
            speak,
        })
    }
}

impl Answer {
    pub fn accepted(self) -> Result<Self> {
        let why = ["", "has failed", "finds the message malformed", "does not support it"]
            .get(usize::from(self.result));
        ensure!(self.result == 0, "terminal {} {}", self.terminal, why.unwrap_or(&"has refused it"));
        Ok(self)
    }
}

/// Orders are kept until they expire, each with whether it has been answered.
#[derive(Default)]
pub struct Orders(HashMap<Terminal, Vec<(Order, bool)>>);

impl Orders {
    /// Returns the terminal that has a new order.
    pub fn apply(&mut self, notice: Notice, now_s: i64) -> Option<Terminal> {
        match notice {
            Notice::Order(order)
                if order.expires >= now_s
                    && (self.0.len() < MAX_TERMINALS || self.0.contains_key(&order.terminal)) =>
            {
                let (terminal, orders) = (order.terminal, self.0.entry(order.terminal).or_default());
                if orders.iter().any(|(other, _)| other.id == order.id) {
                    return None;
                }
                orders.drain(..orders.len().saturating_sub(MAX_FOR_ONE - 1));
                orders.push((order, false));
                Some(terminal)
            }
            Notice::Order(_) => None,
            Notice::Answer(answer) => {
                self.0.get_mut(&answer.terminal)?.iter_mut().find(|(order, _)| order.id == answer.id)?.1 =
                    true;
                None
            }
        }
    }

    pub fn open(&self, terminal: Terminal) -> impl Iterator<Item = &Order> + Clone {
        self.0
            .get(&terminal)
            .into_iter()
            .flatten()
            .filter(|(_, is_answered)| !is_answered)
            .map(|(order, _)| order)
    }

    /// Returns how many had no answer.
    pub fn expire(&mut self, now_s: i64) -> usize {
        let mut unanswered = 0;
        self.0.retain(|_, orders| {
            unanswered += orders
                .extract_if(.., |(order, _)| order.expires < now_s)
                .filter(|(_, is_answered)| !is_answered)
                .count();
            !orders.is_empty()
        });
        unanswered
    }
}
