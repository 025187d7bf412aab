//! The programs that the tests under Wine need and Wine lacks. The first argument says which one this is to be.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;
use std::os::windows::io::FromRawHandle;
use std::process::{self, Command};
use std::{env, ptr};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        ["terminal", program, ref rest @ ..] => run_in_terminal(program, rest),
        ["print", ref rest @ ..] => writeln!(io::stdout(), "{rest:?}"),
        ["print-file", path] => io::stdout().write_all(&fs::read(path)?),
        ["write", path, text] => fs::write(path, text),
        ["save-input", path] => fs::write(path, io::read_to_string(io::stdin())?),
        ["exit", code] => process::exit(code.parse().unwrap()),
        ["parent", ref rest @ ..] => Command::new(env::current_exe()?).args(rest).status().map(drop),
        ["connect", port] => hold_connection(port),
        ["hold-open", path, port] => hold_open(path, port),
        ["greet"] => greet(),
        ["mcp"] => serve_mcp(),
        _ => Err(io::Error::other(format!("no such program: {words:?}"))),
    }
}

/// Wine 8's console takes escape sequences for text, and breaks them at the end of each row. So the program keeps the
/// console for its keys, modes and size, and draws through a pipe. A pipe that is named as mintty's are counts as a
/// terminal.
fn run_in_terminal(program: &str, arguments: &[&str]) -> io::Result<()> {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn CreateNamedPipeW(
            name: *const u16,
            open_mode: u32,
            pipe_mode: u32,
            instances: u32,
            out_bytes: u32,
            in_bytes: u32,
            timeout: u32,
            security: *const c_void,
        ) -> *mut c_void;
        fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, adds: i32) -> i32;
    }
    extern "system" fn ignore(_: u32) -> i32 {
        1
    }
    const INBOUND: u32 = 1;

    // SAFETY: `ignore` has the signature that the system calls.
    unsafe { SetConsoleCtrlHandler(ignore, 1) };
    let name = format!(r"\\.\pipe\msys-{}-pty0-to-master", process::id());
    let wide_name: Vec<u16> = name.encode_utf16().chain([0]).collect();
    // SAFETY: the name ends in a NUL, and the new handle has no other owner. If the call fails, so does the next.
    let mut reader = unsafe {
        File::from_raw_handle(CreateNamedPipeW(wide_name.as_ptr(), INBOUND, 0, 1, 0, 1 << 16, 0, ptr::null()))
    };
    let writer = File::options().write(true).open(name)?;
    let mut child = Command::new(program).args(arguments).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    let mut buffer = [0; 1 << 16];
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        io::stdout().write_all(&buffer[..count])?;
        io::stdout().flush()?;
    }
    // The end of the output would not tell a test this, since Wine leaves a detached host its Unix descriptors.
    writeln!(io::stdout(), "[exit {}]", child.wait()?.code().unwrap_or(-1))
}

/// The test at the other end sees this process start and end, and ends it by hanging up.
fn hold_connection(port: &str) -> io::Result<()> {
    println!("connected");
    TcpStream::connect(format!("127.0.0.1:{port}"))?.read_to_end(&mut Vec::new()).map(drop)
}

/// Keeps a file open as most Windows programs do: others may read and write it, but not replace it.
fn hold_open(path: &str, port: &str) -> io::Result<()> {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_WRITE: u32 = 3;

    let _file = File::options().read(true).share_mode(SHARE_READ_AND_WRITE).open(path)?;
    hold_connection(port)
}

/// Wine 8 gives a program in a pseudoconsole no standard handles, so this opens the console by name.
fn greet() -> io::Result<()> {
    let open = |name| File::options().read(true).write(true).open(name);
    let mut screen = open("CONOUT$")?;
    write!(screen, "name?")?;
    let mut name = String::new();
    io::BufReader::new(open("CONIN$")?).read_line(&mut name)?;
    writeln!(screen, "hello-{}", name.trim())
}

/// A server with one tool, `ping`.
fn serve_mcp() -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        let line = line?;
        let Some((_, after_id)) = line.split_once(r#""id":"#) else { continue };
        let id = after_id.split([',', '}']).next().unwrap();
        let outcome = if line.contains(r#""initialize""#) {
            r#""result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"a","version":"1"}}"#
        } else if line.contains("tools/list") {
            r#""result":{"tools":[{"name":"ping","description":"Answers.","inputSchema":{"type":"object"}}]}"#
        } else if line.contains("tools/call") {
            r#""result":{"content":[{"type":"text","text":"pong"}]}"#
        } else {
            r#""error":{"code":-32601,"message":"no such method"}"#
        };
        println!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#);
    }
    Ok(())
}
