//! Does at build time what would otherwise slow every start.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const PROVIDERS_FILE: &str = "assets/providers.toml";
const SCHEMA_FILE: &str = "assets/settings.schema.json";
const FUNCTION_ORDER_FILE: &str = "assets/function-order.txt";
/// Set by `packaging/build.py` to a folder that holds an old glibc.
const SYSROOT_VARIABLE: &str = "DEEPTHINK_SYSROOT";

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["build.rs", PROVIDERS_FILE, SCHEMA_FILE, FUNCTION_ORDER_FILE] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out_dir = env::var("OUT_DIR")?;
    convert_providers(Path::new(&out_dir))?;
    compact_schema(Path::new(&out_dir))?;

    println!("cargo::rerun-if-env-changed={SYSROOT_VARIABLE}");
    let target = env::var("TARGET")?;
    if target.ends_with("linux-gnu") && env::var("HOST")? == target {
        match env::var(SYSROOT_VARIABLE) {
            Ok(sysroot) => link_against(&sysroot),
            Err(_) => pack_relocations(),
        }
        if env::var("PROFILE")? == "release" && has_default_linker() {
            order_functions(Path::new(&out_dir))?;
            fold_identical_functions(&target)?;
        }
    } else if target.contains("windows") {
        enlarge_main_stack(&target);
    }
    Ok(())
}

/// The file is TOML for the sake of its comments, but JSON is read several times as fast.
fn convert_providers(out_dir: &Path) -> Result<(), Box<dyn Error>> {
    let providers: serde_json::Value = toml::from_str(&fs::read_to_string(PROVIDERS_FILE)?)?;
    Ok(fs::write(out_dir.join("providers.json"), providers.to_string())?)
}

/// Over half of the file is indentation.
fn compact_schema(out_dir: &Path) -> Result<(), Box<dyn Error>> {
    let schema: serde_json::Value = serde_json::from_str(&fs::read_to_string(SCHEMA_FILE)?)?;
    Ok(fs::write(out_dir.join("settings.schema.json"), schema.to_string())?)
}

/// Takes glibc from `sysroot`, so that the program starts on any system whose glibc is as new as that one.
fn link_against(sysroot: &str) {
    println!("cargo::rustc-link-arg-bins=--sysroot={sysroot}");
    // Without this, gcc finds this machine's start files and libraries first.
    println!("cargo::rustc-link-arg-bins=-B{sysroot}/usr/lib64");
    // This machine's libgcc_s needs this machine's glibc. Each system brings a pair that fits.
    println!("cargo::rustc-link-arg-bins=-Wl,--allow-shlib-undefined");
}

/// Windows gives the main thread 1 MB, where Linux and macOS give it 8 MB.
fn enlarge_main_stack(target: &str) {
    let option = if target.ends_with("msvc") { "/STACK:" } else { "-Wl,--stack," };
    println!("cargo::rustc-link-arg-bins={option}{}", 8 << 20);
}

/// Packing the program's 100,000 relocations takes 2 MB off both its file and its memory.
fn pack_relocations() {
    // An older loader would refuse the program, and we can only ask this machine's.
    if glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Puts the functions that every run needs side by side. The system maps code 64 KB at a time, so when they lie
/// scattered, most of the program ends up in memory. `benches/function_order.py` writes the list.
fn order_functions(out_dir: &Path) -> Result<(), Box<dyn Error>> {
    // The functions that are marked as unlikely are few, and some, such as growing a vector, do run at every start.
    let mut script = String::from("SECTIONS { .text.hot : {\n*(.text.unlikely.*)\n");
    for name in fs::read_to_string(FUNCTION_ORDER_FILE)?.lines() {
        script += &format!("*(.text.{name})\n");
    }
    script += "} } INSERT BEFORE .text;\n";
    let path = out_dir.join("function-order.ld");
    fs::write(&path, script)?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    Ok(())
}

/// Takes 0.2 MB off the program. GNU ld cannot do it, so it needs the lld that most toolchains come with.
fn fold_identical_functions(target: &str) -> Result<(), Box<dyn Error>> {
    let sysroot = String::from_utf8(Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout)?;
    let linkers = Path::new(sysroot.trim()).join("lib/rustlib").join(target).join("bin/gcc-ld");
    if linkers.join("ld.lld").exists() {
        for option in [&format!("-B{}", linkers.display()), "-fuse-ld=lld", "-Wl,--icf=all"] {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
    Ok(())
}

/// GNU ld and lld take a script that adds to their own. mold and gold, which people choose through these, do not.
fn has_default_linker() -> bool {
    env::var_os("RUSTC_LINKER").is_none() && !env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().contains("link")
}

fn glibc_version() -> Option<(u32, u32)> {
    let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = answer.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
