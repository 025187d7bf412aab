//! Estimates token counts without a tokenizer. The `context` module calibrates them against the provider's counts.

use crate::protocol::{AssistantContent, Entry, EntryBody, Image, ModelMessage, ModelRequest, TokenWeight, ToolSpec};

/// The weight of the role and the separators around a message or a call.
const MESSAGE_OVERHEAD: TokenWeight = TokenWeight([0, 400, 0]);
/// The weights of single characters are in hundredths of a token, and follow the common tokenizers.
const LETTER: u64 = 24;
const SPACE: u64 = 10;
const SYMBOL: u64 = 70;
const OTHER_SCRIPT: u64 = 70;

/// The three parts of a weight are summed side by side in one integer, with this many bits for each.
const LANE_BITS: u32 = 21;
/// The weight of this many bytes fits in a lane.
const CHUNK_BYTES: usize = 1 << 14;

/// The weight of each byte, in lanes.
static BYTE_WEIGHTS: [u64; 256] = {
    let mut weights = [0; 256];
    let mut byte = 0;
    while byte < weights.len() {
        weights[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' => LETTER,
            b' ' => SPACE,
            ..0x80 => SYMBOL << LANE_BITS,
            0x80..0xc0 => 0,
            // Each character outside ASCII has exactly one such leading byte.
            0xc0.. => OTHER_SCRIPT << (2 * LANE_BITS),
        };
        byte += 1;
    }
    weights
};

pub fn of_text(text: &str) -> TokenWeight {
    let of_chunk = |chunk: &[u8]| {
        let lanes: u64 = chunk.iter().map(|byte| BYTE_WEIGHTS[usize::from(*byte)]).sum();
        TokenWeight([0, 1, 2].map(|lane| (lanes >> (lane * LANE_BITS)) & ((1 << LANE_BITS) - 1)))
    };
    text.as_bytes().chunks(CHUNK_BYTES).map(of_chunk).sum()
}

pub fn estimate(text: &str) -> u64 {
    of_text(text).tokens()
}

pub fn of_request(request: &ModelRequest) -> TokenWeight {
    let message = |message: &ModelMessage| match message {
        ModelMessage::User(text, images) => of_message(text, images.iter().copied()),
        ModelMessage::ToolResult { output, .. } => of_message(output, []),
        ModelMessage::Assistant(reply) => of_reply(reply),
    };
    of_text(&request.system) + request.tools.iter().map(of_tool).chain(request.messages.iter().map(message)).sum()
}

/// Like [`of_entry`], but the entry keeps the result. A step weighs the whole conversation several times.
pub fn of_logged(entry: &Entry) -> TokenWeight {
    entry.weight.get_or_init(|| of_entry(entry.body()))
}

/// What an entry adds to a request.
pub fn of_entry(body: &EntryBody) -> TokenWeight {
    match body {
        EntryBody::Setup(setup) => {
            setup.system.iter().map(|part| of_text(&part.text)).chain(setup.tools.iter().map(of_tool)).sum()
        }
        EntryBody::User(message) => {
            of_message(&message.text, &message.images) + message.notes.iter().map(|note| of_text(&note.text)).sum()
        }
        EntryBody::Note(note) => of_message(&note.text, []),
        EntryBody::Assistant(reply) => of_reply(&AssistantContent {
            text: &reply.text,
            reasoning: reply.reasoning.as_ref(),
            calls: &reply.calls,
            ..Default::default()
        }),
        EntryBody::ToolResult(result) => of_message(&result.output, result.detail.image.as_deref()),
        _ => TokenWeight::default(),
    }
}

pub fn of_message<'a>(text: &str, images: impl IntoIterator<Item = &'a Image>) -> TokenWeight {
    MESSAGE_OVERHEAD + of_text(text) + images.into_iter().map(of_image).sum()
}

/// Providers charge by area, and shrink a large image first.
fn of_image(image: &Image) -> TokenWeight {
    let pixels = u64::from(image.width) * u64::from(image.height);
    let tokens = (pixels / 750).clamp(85, 1600);
    TokenWeight([tokens * 100, 0, 0])
}

pub fn of_tool(tool: &ToolSpec) -> TokenWeight {
    MESSAGE_OVERHEAD + of_text(&tool.name) + of_text(&tool.description) + of_text(&tool.parameters.to_string())
}

pub fn of_reply(reply: &AssistantContent) -> TokenWeight {
    let reasoning = match reply.reasoning {
        Some(reasoning) if !reply.foreign => of_text(&reasoning.text),
        _ => TokenWeight::default(),
    };
    let calls = reply.calls.iter().map(|call| MESSAGE_OVERHEAD + of_text(&call.name) + of_text(&call.arguments));
    MESSAGE_OVERHEAD + of_text(reply.text) + reasoning + calls.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_character_has_its_own_part_at_any_length() {
        assert_eq!(of_text("aZ 1\n中é😀"), TokenWeight([58, 140, 210]));
        assert_eq!(of_text(&"{".repeat(100_000)), TokenWeight([0, 7_000_000, 0]));
        assert_eq!(of_text(&"a中".repeat(100_000)), TokenWeight([2_400_000, 0, 7_000_000]));
    }
}
