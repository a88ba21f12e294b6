//! Sockets. A connection has a task and no buffer of its own.

use std::{
    cell::RefCell,
    future::poll_fn,
    io,
    mem::MaybeUninit,
    net::{Ipv4Addr, SocketAddr},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use anyhow::{Context as _, Result};
use ebbway_jt808::Reader;
use foldhash::HashMap;
use tokio::{
    io::{AsyncRead, AsyncWriteExt, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream, UdpSocket},
    sync::mpsc,
};

use super::{
    counts::Count,
    hub::{Hub, wall_time},
    session::Session,
};
use crate::service::raise_file_limit;

const READ_BYTES: usize = 16 << 10;
/// Those that Kafka's client and the HTTP server need.
const OTHER_FILES: u64 = 128;
const WAITING_DATAGRAMS: usize = 16;
/// What a connection may send before it has authenticated.
const STRANGER_BYTES: usize = 64 << 10;

#[derive(Clone, Default, clap::Args)]
pub struct Door {
    /// Where to listen for terminals [default: the source's port, on all IPv4 addresses]
    #[arg(long, value_name = "ADDRESS")]
    pub terminals: Option<SocketAddr>,
}

pub struct Sockets {
    hub: Rc<Hub>,
    tcp: TcpListener,
    udp: Option<Rc<UdpSocket>>,
    most: usize,
}

impl Door {
    pub async fn open(&self, hub: &Rc<Hub>) -> Result<Sockets> {
        let address = self.terminals.unwrap_or((Ipv4Addr::UNSPECIFIED, hub.spec.port).into());
        let bind = async {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            let tcp = socket.listen(u16::MAX.into())?;
            let udp =
                if hub.spec.udp { Some(Rc::new(UdpSocket::bind(tcp.local_addr()?).await?)) } else { None };
            io::Result::Ok((tcp, udp))
        };
        let (tcp, udp) = bind.await.with_context(|| {
            format!("cannot listen for terminals on {address}; `--terminals` names another address")
        })?;
        let most =
            raise_file_limit().saturating_sub(OTHER_FILES).min(hub.spec.max_connections.into()) as usize;
        tracing::info!("listening for up to {most} terminals on {}", tcp.local_addr()?);
        Ok(Sockets { hub: hub.clone(), tcp, udp, most })
    }
}

impl Sockets {
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub async fn serve(&self) -> Result<()> {
        tokio::try_join!(self.accept(), self.receive(), self.hub.sweep()).map(drop)
    }

    fn admit(&self, wire: impl Wire) {
        let mut lines = self.hub.lines.borrow_mut();
        if lines.is_crowded(self.most) {
            self.hub
                .complain(Count::Crowded, format_args!("there are too many connections, so some are closed"));
            if !lines.close_oldest_stranger() {
                return;
            }
        }
        let line = lines.open(self.hub.now_s.get());
        let task = tokio::task::spawn_local(converse(
            self.hub.clone(),
            Session::new(self.hub.clone(), line.clone()),
            wire,
        ));
        _ = line.task.set(task.abort_handle());
    }

    async fn accept(&self) -> Result<()> {
        loop {
            match self.tcp.accept().await {
                Ok((stream, _)) => self.admit(stream),
                Err(error) => {
                    self.hub.complain(Count::Crowded, format_args!("cannot take a connection: {error}"));
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        }
    }

    /// Each address is a connection. A datagram that finds no room is not acknowledged, and so comes again.
    async fn receive(&self) -> Result<()> {
        let Some(socket) = &self.udp else { return Ok(()) };
        let (peers, mut buffer) = (Rc::<Peers>::default(), vec![0; READ_BYTES]);
        loop {
            let Ok((length @ 1.., address)) = socket.recv_from(&mut buffer).await else { continue };
            if !peers.borrow().contains_key(&address) {
                let (sender, datagrams) = mpsc::channel(WAITING_DATAGRAMS);
                peers.borrow_mut().insert(address, sender);
                self.admit(Peer { socket: socket.clone(), address, datagrams, peers: peers.clone() });
            }
            peers
                .borrow()
                .get(&address)
                .into_iter()
                .for_each(|peer| _ = peer.try_send(buffer[..length].into()));
        }
    }
}

trait Wire: 'static {
    /// Nothing read means the end.
    fn poll_receive(&mut self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>>;
    async fn send(&mut self, frames: &[u8]) -> io::Result<()>;
}

impl Wire for TcpStream {
    fn poll_receive(&mut self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(self).poll_read(context, buffer)
    }

    async fn send(&mut self, frames: &[u8]) -> io::Result<()> {
        self.write_all(frames).await
    }
}

type Peers = RefCell<HashMap<SocketAddr, mpsc::Sender<Box<[u8]>>>>;

struct Peer {
    socket: Rc<UdpSocket>,
    address: SocketAddr,
    datagrams: mpsc::Receiver<Box<[u8]>>,
    peers: Rc<Peers>,
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.peers.borrow_mut().remove(&self.address);
    }
}

impl Wire for Peer {
    fn poll_receive(&mut self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        buffer.put_slice(&ready!(self.datagrams.poll_recv(context)).unwrap_or_default());
        Poll::Ready(Ok(()))
    }

    /// A terminal expects one frame in a datagram.
    async fn send(&mut self, frames: &[u8]) -> io::Result<()> {
        for frame in frames.chunk_by(|&last, &next| (last, next) != (0x7e, 0x7e)) {
            self.socket.send_to(frame, self.address).await?;
        }
        Ok(())
    }
}

/// It reads no more until it has answered, so a slow Kafka slows the terminals.
async fn converse(hub: Rc<Hub>, mut session: Session, mut wire: impl Wire) -> io::Result<()> {
    let (line, mut reader, mut stranger_bytes) = (session.line.clone(), Reader::default(), 0);
    while !session.has_overstayed() && stranger_bytes <= STRANGER_BYTES {
        let read = poll_fn(|context| {
            if let Some(ticket) = hub.congestion() {
                return Poll::Ready(Err(ticket));
            }
            let mut space = [MaybeUninit::uninit(); READ_BYTES];
            let mut buffer = ReadBuf::uninit(&mut space);
            let (result, received) = (ready!(wire.poll_receive(context, &mut buffer)), wall_time());
            reader.read(buffer.filled(), |frame| session.take(frame.ok(), received));
            Poll::Ready(Ok(result.map(|()| buffer.filled().len())))
        });
        let read = tokio::select! {
            biased;
            () = line.has_orders.notified() => None,
            read = read => Some(read),
        };
        match read {
            None => session.send_orders(),
            Some(Err(congestion)) => congestion.wait().await,
            Some(Ok(Ok(length @ 1..))) => stranger_bytes += line.terminal.get().map_or(length, |_| 0),
            Some(Ok(_)) => break,
        }
        session.settle().await;
        if !session.replies.is_empty() {
            wire.send(&std::mem::take(&mut session.replies)).await?;
        }
    }
    Ok(())
}
