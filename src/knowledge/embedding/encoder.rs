//! The layers of a BERT encoder. They work on a matrix that is stored by rows, with a row for each token.
//!
//! This crate is compiled for size, so the compiler vectorises none of its loops. Those that take time are calls to
//! `rten-gemm` and `rten-vecmath`, which choose the CPU's vector instructions at run time.

use anyhow::{Result, ensure};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::{Layout, Matrix};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};

use super::weights::Weights;
use crate::i18n::msg;

#[derive(Clone, Copy)]
pub struct EncoderConfig {
    /// The number of values for each token.
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    pub layer_norm_epsilon: f32,
}

pub struct Encoder {
    config: EncoderConfig,
    input_norm: LayerNorm,
    layers: Vec<EncoderLayer>,
}

struct EncoderLayer {
    query: Linear,
    key: Linear,
    value: Linear,
    attention_output: ResidualOutput,
    intermediate: Linear,
    output: ResidualOutput,
}

/// A dense layer whose output is added to the residual and then normalised.
struct ResidualOutput {
    dense: Linear,
    norm: LayerNorm,
}

struct Linear {
    /// These are laid out for the CPU's kernel once, and not at each multiplication.
    weights: PackedBMatrix<f32>,
    bias: Vec<f32>,
}

struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Encoder {
    pub fn load(weights: &Weights, config: EncoderConfig) -> Result<Self> {
        ensure!(config.width.is_multiple_of(config.heads), msg!("knowledge-config-wrong-heads"));
        let load_layer = |index| EncoderLayer::load(weights, &format!("encoder.layer.{index}"), config);
        Ok(Self {
            config,
            input_norm: LayerNorm::load(weights, "embeddings", config)?,
            layers: (0..config.layers).map(load_layer).collect::<Result<_>>()?,
        })
    }

    /// Turns the embeddings in `hidden` into the last layer's output. It holds several texts, one after the other
    /// without padding, and `lengths` says how many tokens each has. None may be empty.
    pub fn forward(&self, hidden: &mut [f32], lengths: &[usize]) -> Result<()> {
        self.input_norm.forward(hidden);
        for layer in &self.layers {
            let attended = layer.self_attention(hidden, lengths, self.config)?;
            layer.attention_output.forward(&attended, hidden)?;
            let mut intermediate = layer.intermediate.forward(hidden)?;
            Gelu {}.map_mut(&mut intermediate);
            layer.output.forward(&intermediate, hidden)?;
        }
        Ok(())
    }
}

impl EncoderLayer {
    fn load(weights: &Weights, name: &str, config: EncoderConfig) -> Result<Self> {
        let width = config.width;
        let [inner_width, _] = weights.matrix_shape(&format!("{name}.intermediate.dense.weight"))?;
        let linear = |part: &str, inputs, outputs| Linear::load(weights, &format!("{name}.{part}"), inputs, outputs);
        let residual_output = |part: &str, inputs| {
            anyhow::Ok(ResidualOutput {
                dense: linear(&format!("{part}.dense"), inputs, width)?,
                norm: LayerNorm::load(weights, &format!("{name}.{part}"), config)?,
            })
        };
        Ok(Self {
            query: linear("attention.self.query", width, width)?,
            key: linear("attention.self.key", width, width)?,
            value: linear("attention.self.value", width, width)?,
            attention_output: residual_output("attention.output", width)?,
            intermediate: linear("intermediate.dense", width, inner_width)?,
            output: residual_output("output", inner_width)?,
        })
    }

    /// A token attends only to those of its own text.
    fn self_attention(&self, hidden: &[f32], lengths: &[usize], config: EncoderConfig) -> Result<Vec<f32>> {
        let width = config.width;
        let head_width = width / config.heads;
        let queries = self.query.forward(hidden)?;
        let keys = self.key.forward(hidden)?;
        let values = self.value.forward(hidden)?;
        let mut attended = vec![0.0; hidden.len()];
        let mut text_start = 0;
        for &tokens in lengths {
            for start in (text_start..text_start + width).step_by(head_width) {
                let head_of = |all| Matrix::from_slice_with_strides([tokens, head_width], all, [width, 1]);
                let output = attend(head_of(&queries[start..])?, head_of(&keys[start..])?, head_of(&values[start..])?)?;
                for (row, head_row) in attended[start..].chunks_mut(width).zip(output.chunks(head_width)) {
                    row[..head_width].copy_from_slice(head_row);
                }
            }
            text_start += tokens * width;
        }
        Ok(attended)
    }
}

/// Scaled dot-product attention, for one head and one text.
fn attend(queries: Matrix, keys: Matrix, values: Matrix) -> Result<Vec<f32>> {
    let [tokens, head_width] = queries.shape();
    let mut scores = multiply(queries, keys.transposed(), (head_width as f32).sqrt().recip())?;
    for row in scores.chunks_mut(tokens) {
        Softmax::new_mut(row).dispatch();
    }
    multiply(Matrix::from_data([tokens, tokens], &scores[..]), values, 1.0)
}

fn multiply(left: Matrix, right: Matrix, scale: f32) -> Result<Vec<f32>> {
    let mut product = vec![0.0; left.size(0) * right.size(1)];
    let options = GemmOptions { alpha: scale, ..GemmOptions::default() };
    GemmExecutor::<f32>::new().gemm(&mut product, GemmInputA::Unpacked(left), GemmInputB::Unpacked(right), options)?;
    Ok(product)
}

impl ResidualOutput {
    fn forward(&self, input: &[f32], residual: &mut [f32]) -> Result<()> {
        self.dense.add_product(input, residual)?;
        for row in residual.chunks_mut(self.dense.bias.len()) {
            add_to(row, &self.dense.bias);
        }
        self.norm.forward(residual);
        Ok(())
    }
}

impl Linear {
    fn load(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        let values = weights.read(&format!("{name}.weight"), outputs * inputs)?;
        let matrix = Matrix::from_data([outputs, inputs], &values[..]);
        Ok(Self {
            weights: GemmExecutor::<f32>::new().prepack_b(matrix.transposed()),
            bias: weights.read(&format!("{name}.bias"), outputs)?,
        })
    }

    fn forward(&self, input: &[f32]) -> Result<Vec<f32>> {
        let mut output = self.bias.repeat(input.len() / self.weights.rows());
        self.add_product(input, &mut output)?;
        Ok(output)
    }

    /// Adds the product of `input` and the weights to `output`, without the bias.
    fn add_product(&self, input: &[f32], output: &mut [f32]) -> Result<()> {
        let columns = self.weights.rows();
        let input = GemmInputA::Unpacked(Matrix::from_data([input.len() / columns, columns], input));
        let options = GemmOptions { beta: 1.0, ..GemmOptions::default() };
        Ok(GemmExecutor::<f32>::new().gemm(output, input, GemmInputB::Packed(&self.weights), options)?)
    }
}

impl LayerNorm {
    fn load(weights: &Weights, parent: &str, config: EncoderConfig) -> Result<Self> {
        Ok(Self {
            scale: weights.read(&format!("{parent}.LayerNorm.weight"), config.width)?,
            bias: weights.read(&format!("{parent}.LayerNorm.bias"), config.width)?,
            epsilon: config.layer_norm_epsilon,
        })
    }

    fn forward(&self, hidden: &mut [f32]) {
        let width = self.scale.len();
        for row in hidden.chunks_mut(width) {
            let mean = Sum::new(row).dispatch() / width as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}

pub fn add_to(sums: &mut [f32], values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}
