//! Reads a model's tensors from a memory-mapped safetensors file, as `f32` whatever type they are stored in.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use memmap2::Mmap;
use rten_simd::f16;
use safetensors::SafeTensors;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use crate::i18n::{Context, msg};

pub const WEIGHTS_FILE: &str = "model.safetensors";

pub struct Weights {
    file: Mmap,
    metadata: Metadata,
    /// Some checkpoints put `bert.` before the name of every tensor.
    prefix: &'static str,
}

impl Weights {
    pub fn open(folder: &Path) -> Result<Self> {
        // SAFETY: a file that changes while it is mapped can crash only this child, and its parent reports that.
        let file = unsafe { Mmap::map(&File::open(folder.join(WEIGHTS_FILE))?)? };
        let (_, metadata) = SafeTensors::read_metadata(&file)
            .with_context(|| msg!("knowledge-weights-damaged", file = WEIGHTS_FILE))?;
        let prefix = if metadata.info("embeddings.LayerNorm.weight").is_some() { "" } else { "bert." };
        Ok(Self { file, metadata, prefix })
    }

    /// The numbers of rows and columns of a matrix. Neither is zero.
    pub fn matrix_shape(&self, name: &str) -> Result<[usize; 2]> {
        match self.tensor(name)?.0.shape[..] {
            [rows, columns] if rows > 0 && columns > 0 => Ok([rows, columns]),
            _ => bail!(msg!("knowledge-weights-wrong-shape", tensor = name)),
        }
    }

    /// Reads a whole tensor, which must have `length` values.
    pub fn read(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        let (info, bytes) = self.tensor(name)?;
        let values = decode(info.dtype, bytes)?;
        ensure!(values.len() == length, msg!("knowledge-weights-wrong-shape", tensor = name));
        Ok(values)
    }

    /// Reads one row of a matrix, if it has that row, and leaves the others on disk.
    pub fn read_row(&self, name: &str, index: usize) -> Result<Option<Vec<f32>>> {
        let [rows, _] = self.matrix_shape(name)?;
        let (info, bytes) = self.tensor(name)?;
        let row_bytes = bytes.len() / rows;
        let row = bytes.get(index * row_bytes..(index + 1) * row_bytes);
        row.map(|row| decode(info.dtype, row)).transpose()
    }

    fn tensor(&self, name: &str) -> Result<(&TensorInfo, &[u8])> {
        let info = self.metadata.info(&format!("{}{name}", self.prefix));
        let info = info.with_context(|| msg!("knowledge-weights-lack-tensor", tensor = name))?;
        // `read_metadata` has checked that the tensors fill the file from its header to its end.
        let data = &self.file[self.file.len() - self.metadata.data_len()..];
        let (start, end) = info.data_offsets;
        Ok((info, &data[start..end]))
    }
}

fn decode(dtype: Dtype, bytes: &[u8]) -> Result<Vec<f32>> {
    Ok(match dtype {
        Dtype::F64 => decode_each(bytes, |value| f64::from_le_bytes(value) as f32),
        Dtype::F32 => decode_each(bytes, f32::from_le_bytes),
        Dtype::F16 => decode_each(bytes, |value| f16::from_bits(u16::from_le_bytes(value)).to_f32()),
        Dtype::BF16 => decode_each(bytes, |[low, high]| f32::from_le_bytes([0, 0, low, high])),
        Dtype::F8_E4M3 => decode_each(bytes, decode_f8),
        Dtype::I64 => decode_each(bytes, |value| i64::from_le_bytes(value) as f32),
        Dtype::I32 => decode_each(bytes, |value| i32::from_le_bytes(value) as f32),
        Dtype::I16 => decode_each(bytes, |value| i16::from_le_bytes(value).into()),
        Dtype::U32 => decode_each(bytes, |value| u32::from_le_bytes(value) as f32),
        Dtype::U16 => decode_each(bytes, |value| u16::from_le_bytes(value).into()),
        Dtype::U8 => decode_each(bytes, |[value]| value.into()),
        other => bail!(msg!("knowledge-weights-unknown-type", kind = other.to_string())),
    })
}

fn decode_each<const N: usize>(bytes: &[u8], decode_one: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|value| decode_one(*value)).collect()
}

/// The bits fit into those of an `f16`, whose exponent has a bias that is larger by 8.
fn decode_f8([byte]: [u8; 1]) -> f32 {
    let sign = u16::from(byte & 0x80) << 8;
    let magnitude = u16::from(byte & 0x7f) << 7;
    f16::from_bits(sign | magnitude).to_f32() * 256.0
}
