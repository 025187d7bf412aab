//! The local embedder, with a tiny BERT model of seeded weights.

use safetensors::tensor::{Dtype, TensorView};

use crate::support::*;

const WIDTH: usize = 12;
const INNER_WIDTH: usize = 20;
const LAST_BIAS: &str = "encoder.layer.1.output.dense.bias";

/// What version 0.1.0 gives for `texts()`. Stored indexes hold its vectors, so these must not change.
#[allow(clippy::approx_constant, reason = "one value is near a sixth of pi by chance")]
const MEAN_VECTORS: [[f64; WIDTH]; 3] = [
    [0.53298, 0.11863, -1.35101, 0.90258, -0.63629, -0.7825, 0.27578, 0.61054, 0.35156, 0.33527, 0.48692, 0.88147],
    [0.48469, 0.14852, -1.38935, 0.69185, -0.31635, -0.09971, 0.1618, 0.31889, 0.36587, -0.01615, 0.5236, 0.9504],
    [0.43491, 0.15268, -1.4234, 0.75874, -0.47053, -0.33887, 0.27884, 0.44833, 0.41514, 0.09488, 0.50148, 0.90841],
];
const FIRST_TOKEN_VECTORS: [[f64; WIDTH]; 3] = [
    [0.53614, 0.11545, -1.36655, 0.89596, -0.62001, -0.79773, 0.27444, 0.57275, 0.35659, 0.32047, 0.48611, 0.88052],
    MEAN_VECTORS[1],
    [0.44151, 0.13448, -1.42256, 0.75238, -0.42918, -0.44061, 0.25471, 0.30824, 0.43939, 0.04802, 0.50004, 0.90732],
];

/// The last one has more tokens than the model has positions.
fn texts() -> Vec<String> {
    vec!["red apple".into(), "部署".into(), "blue sky 上线 unknown green ".repeat(20)]
}

type Shapes = Vec<(String, Vec<usize>)>;

fn shapes() -> Shapes {
    let mut shapes = Shapes::new();
    for (table, rows) in [("word", 8), ("position", 64), ("token_type", 2)] {
        shapes.push((format!("embeddings.{table}_embeddings.weight"), vec![rows, WIDTH]));
    }
    let mut add = |name: String, shape: &[usize]| {
        shapes.push((format!("{name}.weight"), shape.to_vec()));
        shapes.push((format!("{name}.bias"), vec![shape[0]]));
    };
    add("embeddings.LayerNorm".into(), &[WIDTH]);
    for layer in ["encoder.layer.0", "encoder.layer.1"] {
        for part in ["self.query", "self.key", "self.value", "output.dense"] {
            add(format!("{layer}.attention.{part}"), &[WIDTH, WIDTH]);
        }
        add(format!("{layer}.attention.output.LayerNorm"), &[WIDTH]);
        add(format!("{layer}.intermediate.dense"), &[INNER_WIDTH, WIDTH]);
        add(format!("{layer}.output.dense"), &[WIDTH, INNER_WIDTH]);
        add(format!("{layer}.output.LayerNorm"), &[WIDTH]);
    }
    shapes
}

/// The weights are eighths from -7/8 to 7/8, which every floating-point type holds exactly.
fn weights_file(shapes: Shapes, dtype: Dtype) -> Vec<u8> {
    let mut state: u32 = 1;
    let mut next_weight = || {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (((state >> 16) % 15) as f32 - 7.0) / 8.0
    };
    let mut contents: Vec<Vec<u8>> = Vec::new();
    for (_, shape) in &shapes {
        let count: usize = shape.iter().product();
        contents.push((0..count).flat_map(|_| encode(next_weight(), dtype)).collect());
    }
    let mut tensors = Vec::new();
    for ((name, shape), bytes) in shapes.into_iter().zip(&contents) {
        tensors.push((name, TensorView::new(dtype, shape, bytes).unwrap()));
    }
    safetensors::serialize(tensors, None).unwrap()
}

fn encode(value: f32, dtype: Dtype) -> Vec<u8> {
    let narrow = |exponent_bits: u32, fraction_bits: u32| {
        let sign = u32::from(value < 0.0) << (exponent_bits + fraction_bits);
        let bias_difference = (128 - (1 << (exponent_bits - 1))) << 23;
        let bits = sign | (value.abs().to_bits().saturating_sub(bias_difference) >> (23 - fraction_bits));
        bits.to_le_bytes()[..dtype.bitsize() / 8].to_vec()
    };
    match dtype {
        Dtype::F64 => f64::from(value).to_le_bytes().to_vec(),
        Dtype::F16 => narrow(5, 10),
        Dtype::BF16 => narrow(8, 7),
        Dtype::F8_E4M3 => narrow(4, 3),
        _ => narrow(8, 23),
    }
}

fn write_config(world: &World, heads: usize) {
    let config = json!({
        "model_type": "bert", "max_position_embeddings": 64, "num_hidden_layers": 2, "num_attention_heads": heads,
    });
    world.write("model/config.json", config.to_string());
}

fn with_tiny_model(world: World) -> World {
    let vocabulary = json!({"?": 0, "red": 1, "green": 2, "blue": 3, "apple": 4, "sky": 5, "部署": 6, "上线": 7});
    let model = json!({"type": "WordLevel", "unk_token": "?", "vocab": vocabulary});
    world.write("model/tokenizer.json", json!({"pre_tokenizer": {"type": "Whitespace"}, "model": model}).to_string());
    world.write("model/model.safetensors", weights_file(shapes(), Dtype::F32));
    write_config(&world, 3);
    let folder = world.project.join("model");
    world.configured(json!({"rag": {"embedding": {"folder": folder}}}))
}

fn embed(world: &World, texts: &[String]) -> Vec<Vec<f64>> {
    let answer = world.pipe(format!("{}\n", json!(texts)).as_bytes(), &["helper", "embed", "model"]).exits(0).json();
    serde_json::from_value(answer["Ok"].clone()).unwrap_or_else(|_| panic!("{answer}"))
}

#[track_caller]
fn assert_close(vectors: &[Vec<f64>], expected: &[[f64; WIDTH]]) {
    assert_eq!(vectors.concat().len(), expected.len() * WIDTH);
    for (vector, expected) in vectors.iter().zip(expected) {
        assert!(vector.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5), "{vector:?} is not {expected:?}");
    }
}

#[test]
fn vectors_are_the_released_ones_for_each_type_of_weights_and_each_pooling() {
    let world = with_tiny_model(World::new([]));
    for dtype in [Dtype::F32, Dtype::F64, Dtype::F16, Dtype::BF16, Dtype::F8_E4M3] {
        world.write("model/model.safetensors", weights_file(shapes(), dtype));
        assert_close(&embed(&world, &texts()), &MEAN_VECTORS);
    }
    let prefixed = shapes().into_iter().map(|(name, shape)| (format!("bert.{name}"), shape)).collect();
    world.write("model/model.safetensors", weights_file(prefixed, Dtype::F32));
    world.write("model/1_Pooling/config.json", r#"{"pooling_mode_cls_token": true}"#);
    assert_close(&embed(&world, &texts()), &FIRST_TOKEN_VECTORS);
}

#[test]
fn a_text_has_the_same_vector_in_any_batch() {
    let world = with_tiny_model(World::new([]));
    let texts = [texts(), vec![String::new()]].concat();
    let expected = [&MEAN_VECTORS[..], &[[0.0; WIDTH]]].concat();
    for (text, vector) in texts.iter().zip(&expected) {
        assert_close(&embed(&world, std::slice::from_ref(text)), &[*vector]);
    }
    assert_close(&embed(&world, &vec![texts; 15].concat()), &expected.repeat(15));
}

#[test]
fn an_ingest_of_several_requests_gives_each_chunk_its_own_vector() {
    let world = with_tiny_model(World::new([]));
    // Each filler is one unknown word, so that it is long in bytes and quick to embed.
    for number in 0..40 {
        world.write(&format!("notes/{number}.txt"), format!("{}{number}", "x".repeat(900)));
    }
    world.write("notes/17.txt", "red apple");
    world.write("notes/31.txt", "blue sky");
    world.ask(&["rag", "ingest", "notes"]);
    assert_eq!(world.ask(&["rag", "status"])["embedded"], 40);
    for (query, source) in [("red apple", "notes/17.txt"), ("blue sky", "notes/31.txt")] {
        assert_eq!(world.ask(&["rag", "search", query, "--vector-weight", "1"])[0]["source"], source);
    }
}

#[test]
fn a_broken_model_is_refused_with_the_cause() {
    let world = with_tiny_model(World::new([]));
    world.write("a.txt", "red apple");
    let assert_refused = |weights: &[u8], cause: &str| {
        world.write("model/model.safetensors", weights);
        assert_has(&world.run(&["rag", "ingest", "a.txt"]).exits(1).stderr, cause);
    };
    let with_shape = |tensor: &str, shape: &[usize]| {
        let mut shapes = shapes();
        shapes.iter_mut().find(|(name, _)| name == tensor).unwrap().1 = shape.to_vec();
        weights_file(shapes, Dtype::F32)
    };
    let whole = weights_file(shapes(), Dtype::F32);
    assert_refused(&whole[..whole.len() - 10], "model.safetensors is damaged or incomplete");
    let without_bias = shapes().into_iter().filter(|(name, _)| name != LAST_BIAS).collect();
    assert_refused(&weights_file(without_bias, Dtype::F32), &format!("lack {LAST_BIAS}"));
    assert_refused(&with_shape(LAST_BIAS, &[5]), &format!("{LAST_BIAS} has the wrong shape"));
    assert_refused(&with_shape("embeddings.word_embeddings.weight", &[0, WIDTH]), "wrong shape");
    assert_refused(&with_shape("embeddings.word_embeddings.weight", &[3, WIDTH]), "tokenizer is another model's");
    assert_refused(&weights_file(shapes(), Dtype::I8), "of the type I8");
    for heads in [0, 5] {
        write_config(&world, heads);
        assert_refused(&whole, "num_attention_heads");
    }
}

#[test]
fn esc_does_not_wait_for_the_embedder() {
    let world = with_tiny_model(World::new([call("rag", json!({"query": "apple"}))]));
    world.write("a.txt", "red apple");
    world.ask(&["rag", "ingest", "a.txt"]);
    let tokenizer = world.project.join("model/tokenizer.json");
    std::fs::remove_file(&tokenizer).unwrap();
    world.gate("model/tokenizer.json");
    let pty = world.open(&["go"]);
    // This opens when the child begins to read, and holds the child up until it is closed.
    let gate = std::fs::File::create(&tokenizer).unwrap();
    pty.send(ESC);
    pty.settle_on("Interrupted.");
    drop(gate);
    pty.quit();
}

#[test]
#[cfg(target_os = "linux")]
fn the_child_has_low_priority_and_keeps_no_thread_between_requests() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;
    use std::time::{Duration, Instant};

    let world = with_tiny_model(World::new([]));
    let mut child = world.command(&["helper", "embed", "model"]).stdin(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{}", json!(texts())).unwrap();
    assert_has(&BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "Ok");
    let niceness = |pid| rustix::process::getpriority_process(pid).unwrap();
    assert_eq!(niceness(rustix::process::Pid::from_raw(child.id() as i32)), (niceness(None) + 10).min(19));
    // The kernel lists a thread for a moment after it has finished.
    let deadline = Instant::now() + PATIENCE;
    while std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count() > 1 {
        assert!(Instant::now() < deadline, "a thread is left");
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
}
