//! Fits our estimate of a prompt's tokens to the counts that the provider reports.
//!
//! Tokenizers differ most in what Chinese and symbols cost, by up to three times. So each kind of text in a
//! [`TokenWeight`] has a factor of its own, which a small Kalman filter learns as the prompt grows.

use std::sync::Arc;

use crate::protocol::{Entry, RequestRecord, TokenWeight, UsageBasis};

/// The kinds of text are Latin words, digits and symbols, and all other scripts.
const KINDS: usize = 3;
/// How unsure each kind's factor is before any count has been seen.
const INITIAL_STD_DEV: [f64; KINDS] = [0.2, 0.4, 1.2];
/// How far a factor may have drifted from one request to the next.
const DRIFT_STD_DEV: f64 = 0.02;
const MIN_FACTOR: f64 = 0.4;
const MAX_FACTOR: f64 = 5.0;
/// A count may stray from what the factors predict by this share of itself, and by what the chat template adds.
const RELATIVE_NOISE: f64 = 0.04;
/// What a chat template may add to the messages of one step, and to a whole prompt.
const STEP_TEMPLATE_TOKENS: f64 = 12.0;
const PROMPT_TEMPLATE_TOKENS: f64 = 150.0;
/// A gateway may add a prompt of its own, but a count that is larger by more than this is not of our request.
const MAX_GATEWAY_TOKENS: u64 = 128_000;

/// What has been learnt about one model's tokenizer.
#[derive(Clone, Copy)]
pub struct TokenCalibration {
    /// For each kind of text, the provider's tokens for one of our estimated tokens.
    factors: [f64; KINDS],
    covariance: [[f64; KINDS]; KINDS],
    latest: Option<CountedPrompt>,
}

/// A prompt as we weighed it, with the provider's count of it.
#[derive(Clone, Copy, Default)]
struct CountedPrompt {
    weight: TokenWeight,
    tokens: u64,
}

impl Default for TokenCalibration {
    fn default() -> Self {
        let mut covariance = [[0.0; KINDS]; KINDS];
        for (kind, std_dev) in INITIAL_STD_DEV.into_iter().enumerate() {
            covariance[kind][kind] = std_dev.powi(2);
        }
        Self { factors: [1.0; KINDS], covariance, latest: None }
    }
}

impl TokenCalibration {
    /// Learns from the requests that were made to `model` on this branch.
    pub fn of_branch(branch: &[Arc<Entry>], model: &str) -> Self {
        let mut calibration = Self::default();
        for entry in branch {
            if let Some(record) = entry.as_request()
                && record.model == model
            {
                calibration.observe(record);
            }
        }
        calibration
    }

    /// Learns from one request of the conversation, if the provider reported a count that can be believed.
    pub fn observe(&mut self, record: &RequestRecord) {
        let Some(weight) = record.weight else { return };
        let prompt = CountedPrompt { weight, tokens: record.usage.prompt() };
        if !record.continues_chat() || record.basis != UsageBasis::Reported || !self.is_plausible(prompt) {
            return;
        }
        // What was added since the last request says more than the whole, in which the fixed overhead is unknown.
        let (baseline, template_tokens) = match self.latest {
            Some(earlier) if has_grown(earlier, prompt) => (earlier, STEP_TEMPLATE_TOKENS),
            _ => (CountedPrompt::default(), PROMPT_TEMPLATE_TOKENS),
        };
        let estimates = std::array::from_fn(|kind| (weight.0[kind] - baseline.weight.0[kind]) as f64 / 100.0);
        self.update_factors(estimates, (prompt.tokens - baseline.tokens) as f64, template_tokens);
        self.latest = Some(prompt);
    }

    fn is_plausible(&self, prompt: CountedPrompt) -> bool {
        let estimate = prompt.weight.tokens();
        let plausible_counts = estimate / 2..estimate * MAX_FACTOR as u64 + MAX_GATEWAY_TOKENS;
        plausible_counts.contains(&prompt.tokens) && !seems_truncated(prompt.tokens, self.prompt_tokens(prompt.weight))
    }

    /// One step of the Kalman filter, for a text that we estimated by kind and the provider counted as a whole.
    fn update_factors(&mut self, estimates: [f64; KINDS], counted: f64, template_tokens: f64) {
        let dot_estimates = |row: &[f64; KINDS]| (0..KINDS).map(|kind| row[kind] * estimates[kind]).sum::<f64>();
        for kind in 0..KINDS {
            self.covariance[kind][kind] += DRIFT_STD_DEV.powi(2);
        }
        let cross_covariance = self.covariance.each_ref().map(dot_estimates);
        let measurement_variance = (RELATIVE_NOISE * counted + template_tokens).powi(2);
        let residual_variance = dot_estimates(&cross_covariance) + measurement_variance;
        let residual = counted - dot_estimates(&self.factors);
        for row in 0..KINDS {
            let gain = cross_covariance[row] / residual_variance;
            self.factors[row] = (self.factors[row] + gain * residual).clamp(MIN_FACTOR, MAX_FACTOR);
            for column in 0..KINDS {
                self.covariance[row][column] -= cross_covariance[row] * cross_covariance[column] / residual_variance;
            }
        }
    }

    /// Estimates the tokens in a piece of a prompt.
    pub fn tokens(&self, weight: TokenWeight) -> f64 {
        (0..KINDS).map(|kind| weight.0[kind] as f64 / 100.0 * self.factors[kind]).sum()
    }

    /// Estimates the tokens in a whole prompt from the provider's latest count.
    ///
    /// If the prompt has grown since, the growth is added to that count. If it has shrunk, the count is scaled down.
    pub fn prompt_tokens(&self, weight: TokenWeight) -> u64 {
        let estimate = self.tokens(weight);
        let Some(latest) = self.latest else { return estimate.round() as u64 };
        let latest_estimate = self.tokens(latest.weight);
        let tokens = if estimate >= latest_estimate {
            latest.tokens as f64 + estimate - latest_estimate
        } else {
            latest.tokens as f64 * estimate / latest_estimate
        };
        tokens.round() as u64
    }
}

fn has_grown(earlier: CountedPrompt, later: CountedPrompt) -> bool {
    later.tokens >= earlier.tokens && (0..KINDS).all(|kind| later.weight.0[kind] >= earlier.weight.0[kind])
}

/// Whether the server seems to have silently cut the prompt short.
///
/// No tokenizer needs less than half of our estimate, and a low count just short of a power of two is no coincidence.
pub fn seems_truncated(reported: u64, estimate: u64) -> bool {
    let window = reported.checked_next_power_of_two().unwrap_or(u64::MAX);
    let fills_a_window = window >= 2048 && window - reported <= window / 50;
    estimate > 4000 && (reported < estimate / 2 || (fills_a_window && reported < estimate / 4 * 3))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::TokenUsage;

    #[test]
    fn it_learns_a_tokenizer_that_is_three_times_as_costly_for_chinese() {
        let count = |weight: TokenWeight| 200 + (weight.0[0] + weight.0[1] * 13 / 10 + weight.0[2] * 3) / 100;
        let mut calibration = TokenCalibration::default();
        let mut prompt = TokenWeight::default();
        for more in [[60_000, 20_000, 0], [2_000, 3_000, 50_000], [40_000, 60_000, 0]] {
            prompt = prompt + TokenWeight(more);
            let usage = TokenUsage { input: count(prompt), ..TokenUsage::default() };
            calibration.observe(&RequestRecord { usage, weight: Some(prompt), ..Default::default() });
        }
        assert_eq!(calibration.prompt_tokens(prompt), count(prompt));
        for next in [
            prompt + TokenWeight([0, 0, 900_000]),
            prompt + TokenWeight([500_000, 500_000, 0]),
            TokenWeight([60_000, 20_000, 20_000]),
        ] {
            assert!(calibration.prompt_tokens(next).abs_diff(count(next)) < count(next) / 10, "{next:?}");
        }
    }
}
