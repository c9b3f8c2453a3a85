//! `delay_proxy PORT TARGET_PORT MICROSECONDS`: forwards loopback connections, and holds each reply back.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Vec<u16> = std::env::args().skip(1).map(|number| number.parse()).collect::<Result<_, _>>()?;
    let &[port, target, delay] = &numbers[..] else {
        return Err("usage: delay_proxy PORT TARGET_PORT MICROSECONDS".into());
    };
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    println!("listening");
    for client in listener.incoming() {
        let (client, redis) = (client?, TcpStream::connect(("127.0.0.1", target))?);
        relay(client.try_clone()?, redis.try_clone()?, Duration::ZERO)?;
        relay(redis, client, Duration::from_micros(delay.into()))?;
    }
    Ok(())
}

/// Reading goes on while earlier bytes wait, so a long reply is delayed once.
fn relay(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (chunks, waiting) = crossbeam_channel::bounded(1024);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let _ = chunks.send((Instant::now() + delay, buffer[..count].to_vec()));
        }
    });
    std::thread::spawn(move || {
        let _ = waiting.iter().try_for_each(|(due, chunk)| {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)
        });
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
