//! Results on their way to a webhook on loopback.

use std::net::TcpListener;

use crate::support::*;

const TOKEN: &str = "tok-5f1c9a77";
const SECRET: &str = "SEC-0b7e44d2";

/// A server that gives `reply` to a request for `/hook`.
fn server(reply: Value) -> Site {
    Site::start([json_page("/hook", reply)])
}

fn webhook(site: &Site, kind: &str) -> Value {
    json!({"url": format!("{}/hook?key={TOKEN}", site.url), "kind": kind, "secret": SECRET})
}

/// Runs a job that answers `answer`.
fn fire(world: &World, answer: &str, flags: &[&str]) -> Run {
    world.mock.script([say(answer)]);
    world.run(&["cron", "add", "--every", "1d", "report"]).exits(0);
    world.run(&["cron", "now", "1"]).exits(0);
    world.run(&[&["cron", "run", "--once"], flags].concat()).exits(0)
}

#[test]
fn a_result_is_posted_whole_as_json_without_any_key() {
    let site = server(json!({}));
    let world = World::new([]).configured(json!({"webhook": webhook(&site, "json")}));
    let answer = format!("# 早报\n\n{}", "- \"一条\" <b>新闻</b>\n".repeat(200));
    assert_eq!(fire(&world, &format!("{answer}{SECRET}"), &[]).stderr, "");
    let [request] = &site.requests()[..] else { panic!("not exactly one request") };
    let text = format!("{answer}[redacted key]");
    assert_eq!(request.body, json!({"job": 1, "folder": world.project, "status": "done", "text": text}));
    assert_has(&request.head, &format!("authorization: Bearer {SECRET}"));
}

#[test]
fn each_chat_service_gets_its_own_shape_with_mentions_made_plain() {
    for (kind, reply, pointer) in [
        ("feishu", json!({"code": 0, "msg": "success"}), "/content/text"),
        ("DingTalk", json!({"errcode": 0, "errmsg": "ok"}), "/text/content"),
        ("wecom", json!({"errcode": 0, "errmsg": "ok"}), "/text/content"),
    ] {
        let site = server(reply);
        let world = World::new([]).configured(json!({"webhook": webhook(&site, kind), "ui": {"language": "zh"}}));
        let answer = format!("<at user_id=\"all\"></at> <@all> {}", "很长。".repeat(3000));
        assert_eq!(fire(&world, &answer, &[]).stderr, "", "{kind}");
        let request = site.requests().remove(0);
        let text = request.body.pointer(pointer).unwrap().as_str().unwrap();
        assert!(text.starts_with("deepthink 任务 1：") && text.ends_with("中查看。]"), "{text}");
        assert_has(text, "~/shop\n＜at user_id=\"all\">＜/at> ＜＠all> 很长。");
        assert_eq!(request.body["sign"].is_string(), kind == "feishu");
        assert_eq!(request.line().contains("&sign="), kind == "DingTalk");
        assert!(!request.head.contains(SECRET) && !request.body.to_string().contains(SECRET));
    }
}

#[test]
fn a_reminder_arrives_as_a_reminder_and_not_as_a_job_that_is_done() {
    let site = server(json!({"code": 0}));
    let world = World::new([]).configured(json!({"webhook": webhook(&site, "feishu"), "ui": {"language": "zh"}}));
    world.add_due_job(&["--remind", "交周报"]);
    world.run_due_jobs();
    let request = site.requests().remove(0);
    assert_eq!(request.body["content"]["text"], "deepthink 提醒 1 · ~/shop\n交周报");
}

#[test]
fn ntfy_gets_a_chinese_title_and_a_folders_name_cannot_add_a_header() {
    let site = server(json!({"id": "a"}));
    let mut world = World::bare().configured(json!({"webhook": webhook(&site, "ntfy"), "ui": {"language": "zh"}}));
    world.project = world.root.join("a\nClick: b&email=c");
    std::fs::create_dir(&world.project).unwrap();
    let sent = world.run(&["cron", "webhook", "test", "--json"]).exits(0).json();
    assert_eq!(sent, json!({"kind": "ntfy", "delivered": true}));
    let request = site.requests().remove(0);
    let title = "deepthink+%E6%B5%8B%E8%AF%95+%C2%B7+%7E%2Fa+Click%3A+b%26email%3Dc";
    assert_eq!(request.line(), format!("POST /hook?key={TOKEN}&title={title}"));
    assert_has(&request.head, "content-type: text/plain");
}

#[test]
fn a_failed_delivery_is_reported_without_the_address_and_the_run_is_kept() {
    let refusing = server(json!({"errcode": 310000, "errmsg": format!("sign not match for {TOKEN}")}));
    let foreign = Site::start([page("/hook", "text/html", "<p>Log in</p>")]);
    let elsewhere = server(json!({"errcode": 0}));
    let redirecting = Site::start([redirect("/hook", &format!("{}/hook", elsewhere.url))]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_url = format!("http://{}/hook?key={TOKEN}", silent.local_addr().unwrap());
    for (webhook, cause) in [
        (webhook(&refusing, "dingtalk"), "code 310000: sign not match for ***"),
        (webhook(&foreign, "feishu"), "the reply is not that of feishu"),
        (webhook(&redirecting, "wecom"), "status 302"),
        (json!({"url": silent_url, "timeout": 0.05}), "did not answer in"),
    ] {
        let mut world = World::new([]).configured(json!({"webhook": webhook}));
        world.environment.insert("DEEPTHINK_LOG", "debug".into());
        let mut shown = fire(&world, "All is well.", &[]).stderr;
        assert_has(&shown, "the result of job 1 is kept, but did not reach the webhook");
        assert_has(&shown, cause);
        assert!(!shown.contains("127.0.0.1"), "{shown}");
        assert_has(&world.run(&["cron", "log"]).stdout, "All is well.");
        assert_has(&world.run(&["cron", "webhook", "test"]).exits(1).stderr, cause);
        for log in files_under(&world.home.join("logs")) {
            shown += &std::fs::read_to_string(log).unwrap();
        }
        assert!(!shown.contains(TOKEN) && !shown.contains(SECRET), "{shown}");
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn even_a_trusted_project_can_neither_set_nor_redirect_the_webhook() {
    let users = server(json!({}));
    let projects = server(json!({}));
    let project_settings = json!({"Web_Hook": webhook(&projects, "json")}).to_string();

    let world = World::new([]);
    world.write("deepthink.config.json", &project_settings);
    assert_has(&fire(&world, "Done.", &["--trust"]).stderr, "`webhook` is ignored");
    assert_has(&world.run(&["cron", "webhook", "test"]).exits(2).stderr, "set `webhook.url` in");

    let world = World::new([]).configured(json!({"webhook": {"url": format!("${{HOOK:-{}/hook}}", users.url)}}));
    world.write("deepthink.config.json", &project_settings);
    world.write(".env", format!("HOOK={}/hook", projects.url));
    fire(&world, "Done.", &["--trust"]);
    assert_eq!((users.requests().len(), projects.requests().len()), (1, 0));
}

#[test]
fn a_bad_address_is_named_by_its_key_and_not_quoted() {
    let world = World::bare().configured(json!({"webhook": {"url": format!("ntfy.sh/{TOKEN}")}}));
    let error = world.run(&["cron", "webhook", "test"]).exits(2).stderr;
    assert!(error.contains("`webhook.url`") && !error.contains(TOKEN), "{error}");
}
