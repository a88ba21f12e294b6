//! The open connections. Each terminal has at most one.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    rc::Rc,
};

use ebbway_jt808::Terminal;
use foldhash::HashMap;
use tokio::{sync::Notify, task::AbortHandle};

/// Past this the oldest goes, so those who never authenticate cannot keep the others out.
const MAX_STRANGERS: usize = 10_000;
/// The time to register and authenticate in.
const STRANGER_PATIENCE_S: u32 = 30;

pub struct Line {
    number: u64,
    pub terminal: Cell<Option<Terminal>>,
    /// On the hub's clock: its last frame, or for a stranger its start.
    pub heard_s: Cell<u32>,
    pub has_orders: Notify,
    pub task: OnceCell<AbortHandle>,
}

impl Line {
    fn close(&self) {
        self.task.get().into_iter().for_each(AbortHandle::abort);
    }
}

#[derive(Default)]
pub struct Lines {
    opened: u64,
    strangers: BTreeMap<u64, Rc<Line>>,
    terminals: HashMap<Terminal, Rc<Line>>,
}

impl Lines {
    /// The authenticated ones, and the others.
    pub fn counts(&self) -> (usize, usize) {
        (self.terminals.len(), self.strangers.len())
    }

    pub fn is_crowded(&self, most: usize) -> bool {
        self.strangers.len() >= MAX_STRANGERS || self.strangers.len() + self.terminals.len() >= most
    }

    /// Returns whether there was one.
    pub fn close_oldest_stranger(&mut self) -> bool {
        self.strangers.pop_first().inspect(|(_, line)| line.close()).is_some()
    }

    pub fn open(&mut self, now_s: u32) -> Rc<Line> {
        self.opened += 1;
        let (terminal, has_orders, task) = Default::default();
        let line = Rc::new(Line { number: self.opened, terminal, heard_s: now_s.into(), has_orders, task });
        self.strangers.insert(line.number, line.clone());
        line
    }

    /// Returns whether it has closed an older connection of that terminal.
    pub fn promote(&mut self, line: &Rc<Line>, terminal: Terminal) -> bool {
        self.forget(line);
        line.terminal.set(Some(terminal));
        self.terminals.insert(terminal, line.clone()).inspect(|older| older.close()).is_some()
    }

    pub fn demote(&mut self, line: &Rc<Line>) {
        self.forget(line);
        line.terminal.set(None);
        self.strangers.insert(line.number, line.clone());
    }

    /// One that has been replaced leaves its successor alone.
    pub fn forget(&mut self, line: &Line) {
        self.strangers.remove(&line.number);
        if let Some(terminal) = line
            .terminal
            .get()
            .filter(|&terminal| self.of(terminal).is_some_and(|own| own.number == line.number))
        {
            self.terminals.remove(&terminal);
        }
    }

    pub fn of(&self, terminal: Terminal) -> Option<&Rc<Line>> {
        self.terminals.get(&terminal)
    }

    pub fn close(&mut self, terminal: Terminal) -> bool {
        self.terminals.remove(&terminal).inspect(|line| line.close()).is_some()
    }

    /// Returns how many it has closed.
    pub fn close_idle(&mut self, now_s: u32, patience_s: u32) -> usize {
        let is_idle = |line: &Line, patience_s| now_s - line.heard_s.get() > patience_s;
        let strangers = self
            .strangers
            .extract_if(.., |_, line| is_idle(line, patience_s.min(STRANGER_PATIENCE_S)))
            .map(|(_, line)| line);
        let terminals = self.terminals.extract_if(|_, line| is_idle(line, patience_s)).map(|(_, line)| line);
        strangers.chain(terminals).inspect(|line| line.close()).count()
    }
}
