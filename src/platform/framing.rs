//! How a JSON message crosses a connection between two of our processes: its length in four bytes, and then its text.

use std::io;

use serde::Serialize;

const MAX_MESSAGE_BYTES: u32 = 16 << 20;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes()[..], &body[..]].concat())
}

/// Reads the text of one message, and nothing beyond it.
pub fn read_body(mut read_exact: impl FnMut(&mut [u8]) -> io::Result<()>) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    if length > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length as usize];
    read_exact(&mut body)?;
    Ok(body)
}
