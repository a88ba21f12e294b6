//! A way to a server on loopback that a test can cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Quality {
    #[default]
    Up,
    Down,
    /// The server gets what is sent, and its answers are lost.
    NoAnswers,
    /// The reverse.
    NoRequests,
}

#[derive(Default)]
struct Shared {
    server: String,
    quality: Quality,
    streams: Vec<TcpStream>,
}

#[derive(Clone)]
pub struct Link {
    pub address: String,
    shared: Arc<Mutex<Shared>>,
}

impl Link {
    pub fn to(server: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let link = Self { address: listener.local_addr()?.to_string(), shared: Arc::default() };
        link.lead_to(server);
        let own = link.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = own.join(client)));
        Ok(link)
    }

    /// It ends the connections that there are.
    pub fn lead_to(&self, server: &str) {
        self.shared().server = server.into();
        self.set(Quality::Up);
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Connections end unless it is only about to start losing things.
    pub fn set(&self, quality: Quality) {
        let mut shared = self.shared();
        shared.quality = quality;
        if let Quality::Up | Quality::Down = quality {
            shared.streams.drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        }
    }

    fn join(&self, client: TcpStream) -> Result<()> {
        let mut shared = self.shared();
        if shared.quality != Quality::Down {
            let server = TcpStream::connect(&shared.server)?;
            for (from, to, loss) in
                [(&client, &server, Quality::NoRequests), (&server, &client, Quality::NoAnswers)]
            {
                let (mut from, mut to, link, mut bytes) =
                    (from.try_clone()?, to.try_clone()?, self.clone(), vec![0; 1 << 16]);
                to.set_nodelay(true)?;
                thread::spawn(move || {
                    while let Ok(count @ 1..) = from.read(&mut bytes)
                        && (link.shared().quality == loss || to.write_all(&bytes[..count]).is_ok())
                    {
                    }
                    to.shutdown(Shutdown::Write)
                });
            }
            shared.streams.extend([client, server]);
        }
        Ok(())
    }
}
