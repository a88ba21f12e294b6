//! What many connections add to, and one task makes durable in batches.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use tokio::sync::Notify;

/// Stands for one batch.
#[derive(Default)]
pub struct Ticket {
    is_done: Cell<bool>,
    done: Notify,
}

impl Ticket {
    pub fn finish(&self) {
        self.is_done.set(true);
        self.done.notify_waiters();
    }

    pub async fn wait(&self) {
        if !self.is_done.get() {
            self.done.notified().await;
        }
    }
}

#[derive(Default)]
pub struct Queue<T> {
    open: RefCell<Option<(T, Rc<Ticket>)>>,
    opened: Notify,
}

impl<T: Default> Queue<T> {
    pub fn add(&self, add: impl FnOnce(&mut T)) -> Rc<Ticket> {
        let mut open = self.open.borrow_mut();
        let (batch, ticket) = open.get_or_insert_with(|| {
            self.opened.notify_one();
            Default::default()
        });
        add(batch);
        ticket.clone()
    }

    /// The ticket of the batch that is being filled, if `holds` does for it.
    pub fn ticket_if(&self, holds: impl FnOnce(&T) -> bool) -> Option<Rc<Ticket>> {
        self.open.borrow().as_ref().filter(|(batch, _)| holds(batch)).map(|(_, ticket)| ticket.clone())
    }

    pub async fn take(&self) -> (T, Rc<Ticket>) {
        loop {
            if let Some(batch) = self.open.take() {
                return batch;
            }
            self.opened.notified().await;
        }
    }
}
