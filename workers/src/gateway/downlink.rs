//! What terminals are to be told. Every gateway hears every order, and the one that has the terminal carries it out.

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
