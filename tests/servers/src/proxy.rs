//! A TCP proxy that cuts a connection at a chosen message.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const NOWHERE: u16 = 0;

/// When a connection breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The server never gets the message.
    Before,
    /// The client is cut off at once, and the message reaches the server this much later.
    During(Duration),
    /// The server has answered, and the client never hears it.
    After,
}

/// It runs on threads of its own, so a test that blocks does not stop it.
pub struct Proxy {
    /// The port that it listens on.
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    target: AtomicU16,
    armed: Mutex<Vec<(&'static str, Cut)>>,
    cuts: AtomicUsize,
    statements: AtomicUsize,
    is_dropped: AtomicBool,
}

impl Proxy {
    /// A proxy for a port on loopback.
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        this.redirect(target);
        let shared = this.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_dropped.load(SeqCst)) {
                let shared = shared.clone();
                thread::spawn(move || shared.carry(client));
            }
        });
        this
    }

    /// The URL for the role `app`.
    pub fn url(&self) -> String {
        format!("postgres://app@127.0.0.1:{}/shop?sslmode=disable", self.port)
    }

    /// New connections go to this port.
    pub fn redirect(&self, target: u16) {
        self.shared.target.store(target, SeqCst);
    }

    /// New connections are closed at once, until the next `redirect`.
    pub fn refuse(&self) {
        self.redirect(NOWHERE);
    }

    /// Cuts the next connection whose client sends `text`.
    pub fn arm(&self, text: &'static str, cut: Cut) {
        self.shared.armed.lock().unwrap().push((text, cut));
    }

    /// How many connections it has cut.
    pub fn cuts(&self) -> usize {
        self.shared.cuts.load(SeqCst)
    }

    /// How many times clients have sent `SELECT`.
    pub fn statements(&self) -> usize {
        self.shared.statements.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn carry(&self, client: TcpStream) -> io::Result<()> {
        let server = match self.target.load(SeqCst) {
            NOWHERE => return Ok(()),
            port => TcpStream::connect(("127.0.0.1", port))?,
        };
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let is_deaf = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                _ = each_chunk(&server, |chunk| {
                    Ok(!is_deaf.load(SeqCst) && (&client).write_all(chunk).is_ok())
                });
                _ = client.shutdown(Shutdown::Both);
            });
            _ = each_chunk(&client, |chunk| {
                let Some(cut) = self.cut_for(chunk) else { return (&server).write_all(chunk).map(|()| true) };
                is_deaf.store(true, SeqCst);
                if let Cut::During(delay) = cut {
                    client.shutdown(Shutdown::Both)?;
                    thread::sleep(delay);
                }
                if cut != Cut::Before {
                    (&server).write_all(chunk)?;
                }
                // After the message, it is the answer that closes the connection.
                Ok(cut == Cut::After)
            });
            server.shutdown(Shutdown::Write)
        })
    }

    fn cut_for(&self, chunk: &[u8]) -> Option<Cut> {
        let text = String::from_utf8_lossy(chunk);
        self.statements.fetch_add(text.matches("SELECT").count(), SeqCst);
        let mut armed = self.armed.lock().unwrap();
        let place = armed.iter().position(|(trigger, _)| text.contains(trigger))?;
        self.cuts.fetch_add(1, SeqCst);
        Some(armed.remove(place).1)
    }
}

/// Until the socket ends or `pass` says false.
fn each_chunk(mut socket: &TcpStream, mut pass: impl FnMut(&[u8]) -> io::Result<bool>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = socket.read(&mut buffer)?;
        if length == 0 || !pass(&buffer[..length])? {
            return Ok(());
        }
    }
}
