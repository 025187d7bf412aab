//! Tests of how the settings files, the environment and the flags resolve to [`Settings`].

use super::*;

fn resolve(file: &str, variables: &[(&str, &str)], flag: Option<&str>) -> Result<Settings> {
    let folder = tempfile::tempdir().unwrap();
    let paths = Paths::new(folder.path().join("project"), folder.path().into());
    std::fs::write(paths.user_settings_file(), file).unwrap();
    let sources = SettingsSources::read(paths, variables.iter().copied().collect());
    Settings::resolve(sources, CliOverrides { model: flag.map(str::to_owned), ..Default::default() })
}

fn name_host_and_key(settings: Result<Settings>) -> (String, String, Option<String>) {
    let model = settings.unwrap().model;
    let endpoint = model.endpoint.as_ref().unwrap();
    (model.name.clone(), endpoint.base_url.host_str().unwrap().to_owned(), endpoint.api_key.clone())
}

fn error_text(file: &str, variables: &[(&str, &str)]) -> String {
    format!("{:#}", resolve(file, variables, None).err().unwrap())
}

#[test]
fn nothing_configured_is_the_demo() {
    assert!(resolve("", &[("OPENAI_API_KEY", "")], None).unwrap().model.endpoint.is_none());
}

#[test]
fn a_key_variable_alone_selects_its_provider() {
    let found = name_host_and_key(resolve("{}", &[("DASHSCOPE_API_KEY", "k")], None));
    assert_eq!(found, ("qwen3.8-flash".into(), "dashscope.aliyuncs.com".into(), Some("k".into())));
}

#[test]
fn a_key_goes_only_to_its_own_service() {
    let custom = r#"{"model": {"name": "m", "baseURL": "https://other.example/v1", "apiKey": "mine"}}"#;
    let variables = [("DEEPSEEK_API_KEY", "theirs")];
    let switched = name_host_and_key(resolve(custom, &variables, Some("deepseek/pro")));
    assert_eq!(switched, ("pro".into(), "api.deepseek.com".into(), Some("theirs".into())));
    let keyless = r#"{"model": {"name": "m", "baseURL": "https://other.example/v1"}}"#;
    assert_eq!(name_host_and_key(resolve(keyless, &variables, None)).2, None);
    assert_eq!(name_host_and_key(resolve(custom, &[], Some("Qwen/Qwen3"))).0, "Qwen/Qwen3");
    assert_eq!(name_host_and_key(resolve(custom, &[], Some("custom/deepseek/x"))).0, "deepseek/x");
}

#[test]
fn a_price_does_not_follow_to_another_model() {
    let file = r#"{"model": {"name": "a", "provider": "ollama", "price": {"input": 0.15, "output": 2}}}"#;
    let price = resolve(file, &[], None).unwrap().model.pricing().unwrap().list_price(0);
    assert_eq!((price.input, price.cache_read, price.output), (150_000, 150_000, 2_000_000));
    assert_eq!(resolve(file, &[], Some("b")).unwrap().model.pricing(), None);
}

#[test]
fn half_a_configuration_is_an_error_with_a_remedy() {
    assert!(error_text("", &[("DEEPTHINK_MODEL", "m")]).contains("DEEPTHINK_BASE_URL"));
    assert!(error_text("", &[("DEEPTHINK_BASE_URL", "http://localhost:1")]).contains("DEEPTHINK_MODEL"));
    assert!(error_text(r#"{"model": {"provider": "DeepSeek"}}"#, &[]).contains("export DEEPSEEK_API_KEY"));
    assert!(
        error_text(r#"{"model": {"apiKey": "${GONE}"}}"#, &[]).contains("config.json: `model.apiKey` uses ${GONE}")
    );
    assert!(error_text("", &[("DEEPSEEK_API_KEY", "sk-1 2")]).contains("copy it again"));
}

#[test]
fn an_unset_variable_is_harmless_when_overridden() {
    let file = r#"{"model": {"provider": "deepseek", "apiKey": "${GONE}"}}"#;
    assert_eq!(name_host_and_key(resolve(file, &[("DEEPTHINK_API_KEY", "k")], None)).2, Some("k".into()));
}

#[test]
fn loose_spellings_are_understood_and_typos_are_named() {
    let file = r#"{"Limits": {"max_steps": "${N:-7}", "maxToken": 1}, "hooks": {}, "rag": {"a": 1}}"#;
    let settings = resolve(file, &[], None).unwrap();
    assert_eq!(settings.limits.max_steps, 7);
    assert_eq!(settings.warnings.len(), 2);
    assert!(settings.warnings[0].to_string().ends_with("`limits.maxToken` is ignored (did you mean `maxTokens`?)"));
    assert!(settings.warnings[1].to_string().ends_with("unknown key `rag.a` is ignored"));
}

#[test]
fn every_variable_that_holds_a_key_is_hidden() {
    let file = r#"{"model": {"provider": "vllm", "name": "m", "apiKey": "${MINE}"}}"#;
    let variables =
        [("MINE", "secret-value"), ("COPY", "Bearer secret-value"), ("ZHIPU_API_KEY", "z"), ("PATH", "/bin")];
    assert_eq!(resolve(file, &variables, None).unwrap().api_key_variables, ["COPY", "MINE", "ZHIPU_API_KEY"]);
}

#[test]
fn a_schema_key_is_accepted_silently() {
    let settings = resolve(r#"{"$schema": "./settings.schema.json", "limits": {"maxRetries": 2}}"#, &[], None).unwrap();
    assert_eq!(settings.warnings, []);
    assert_eq!(settings.limits.max_retries, 2);
    assert_eq!(settings.limits.max_steps, 50);
}

#[test]
fn a_bad_value_is_told_what_its_setting_takes() {
    for (file, expected) in [
        (r#"{"limits": {"maxTokens": 0}}"#, "a whole number from 1 to 1000000000000"),
        (r#"{"limits": {"maxSteps": 1.5}}"#, "a whole number from 1 to 1000000000"),
        (r#"{"limits": {"currency": "EUR"}}"#, "one of USD, CNY"),
        (r#"{"goal": {"timeout": 0}}"#, "a number from 0.01 to 86400"),
        (r#"{"model": {"lacksEfforts": ["all"]}}"#, "one of off, low, medium, high, max"),
        (r#"{"ui": {"mouse": 1}}"#, "true or false"),
        (r#"{"model": 1}"#, r#"an object, such as {"provider": ...}"#),
        (r#"{"providers": {"a": 1}}"#, r#"an object, such as {"name": ...}"#),
        (r#"{"model": {"price": 1}}"#, r#"an object, such as {"input": ...}"#),
        (r#"{"models": 1}"#, r#"an object of objects, such as {"name": {...}}"#),
    ] {
        let error = error_text(file, &[]);
        assert!(error.ends_with(&format!("has a value that cannot be used; set it to {expected}")), "{error}");
    }
}

#[test]
fn sections_that_share_a_struct_take_only_their_own_keys() {
    let file = r#"{"model": {"like": "openai"}, "providers": {"a": {"effort": "low", "like": "openai"}}}"#;
    let warnings = resolve(file, &[], None).unwrap().warnings;
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].to_string().contains("unknown key `model.like`"));
    assert!(warnings[1].to_string().contains("unknown key `providers.a.effort`"));
}
