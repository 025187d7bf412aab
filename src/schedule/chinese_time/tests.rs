//! Chinese times, from the text to the schedule that is stored.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Keyword, TimePhrase};
use crate::schedule::JobSchedule;

/// A Wednesday.
const NOW: &str = "2026-12-30T15:00+08:00";

fn now() -> i64 {
    NOW.parse::<Timestamp>().unwrap().as_millisecond()
}

fn shanghai() -> TimeZone {
    TimeZone::get("Asia/Shanghai").unwrap()
}

fn show(schedule: &JobSchedule) -> String {
    match schedule {
        JobSchedule::Cron { expression, .. } => expression.clone(),
        JobSchedule::Every { ms, .. } => format!("every {}", ms / 1000),
        JobSchedule::At { time } => {
            shanghai().to_datetime(Timestamp::from_millisecond(*time).unwrap()).strftime("%Y-%m-%d %H:%M").to_string()
        }
        JobSchedule::OffPeak { .. } => unreachable!(),
    }
}

/// The schedule and the task, or the error.
fn split(line: &str) -> String {
    match JobSchedule::parse_with_prompt_in(line, shanghai(), now()) {
        Ok((schedule, task)) => format!("{} | {task}", show(&schedule)),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

const TIMES: &[(&str, &str)] = &[
    ("每天早上九点", "0 9 * * *"),
    ("每日 ２１：３０", "30 21 * * *"),
    ("每晚10点半", "30 22 * * *"),
    ("每天中午", "0 12 * * *"),
    ("每天 9 点 30 分", "30 9 * * *"),
    ("每天八点零五", "5 8 * * *"),
    ("每天9点和18点", "0 9,18 * * *"),
    ("每天下午3点、5点", "0 15,17 * * *"),
    ("每周一三五下午三点半", "30 15 * * 1,3,5"),
    ("每周一、周四上午十点", "0 10 * * 1,4"),
    ("每周一三十点", "0 10 * * 1,3"),
    ("每周二十点", "0 10 * * 2"),
    ("每周一八点", "0 8 * * 1"),
    ("每周1,3,5 9:00", "0 9 * * 1,3,5"),
    ("每个星期天晚上8点", "0 20 * * 0"),
    ("每周的周五17点", "0 17 * * 5"),
    ("每週六日早上８點", "0 8 * * 0,6"),
    ("每周末十点整", "0 10 * * 0,6"),
    ("每周五晚上12点", "0 0 * * 6"),
    ("周一到周五每天早上8点", "0 8 * * 1-5"),
    ("周五至周一9点", "0 9 * * 0,1,5,6"),
    ("工作日", "0 9 * * 1-5"),
    ("每个工作日下午六点", "0 18 * * 1-5"),
    ("每月1号", "0 9 1 * *"),
    ("每个月的1号和十五号上午10点", "0 10 1,15 * *"),
    ("每月最后一天下午5点", "0 17 L * *"),
    ("每年2月29日", "0 9 29 2 *"),
    ("每隔两小时", "every 7200"),
    ("每半小时", "every 1800"),
    ("每小时一次", "every 3600"),
    ("每一个半小时", "every 5400"),
    ("每1小时30分钟", "every 5400"),
    ("每两天", "every 172800"),
    ("十分钟后", "2026-12-30 15:10"),
    ("半小时后", "2026-12-30 15:30"),
    ("１.５小时以后", "2026-12-30 16:30"),
    ("一百二十分钟之后", "2026-12-30 17:00"),
    ("10 分钟后", "2026-12-30 15:10"),
    ("过一刻钟", "2026-12-30 15:15"),
    ("三天后", "2027-01-02 15:00"),
    ("三天后早上八点", "2027-01-02 08:00"),
    ("明天9点", "2026-12-31 09:00"),
    ("明早七点二十", "2026-12-31 07:20"),
    ("今晚十二点", "2026-12-31 00:00"),
    ("后天晚上八点一刻", "2027-01-01 20:15"),
    ("大后天中午一点", "2027-01-02 13:00"),
    ("下午4点", "2026-12-30 16:00"),
    ("凌晨两点", "2026-12-31 02:00"),
    ("９：００", "2026-12-31 09:00"),
    ("周三上午9点", "2027-01-06 09:00"),
    ("这周五", "2027-01-01 09:00"),
    ("下周五", "2027-01-08 09:00"),
    ("下下个礼拜一14:00", "2027-01-11 14:00"),
    ("1月3日", "2027-01-03 09:00"),
    ("二月二十九号", "2028-02-29 09:00"),
    ("下个月5号下午2点", "2027-01-05 14:00"),
    ("2027年3月8日 08:30", "2027-03-08 08:30"),
    ("2027-03-08 下午3点", "2027-03-08 15:00"),
];

#[test]
fn a_time_is_told_from_its_task_with_or_without_a_space() {
    let separators = ["", " ", "\u{3000}", "，"];
    let lines = TIMES.iter().flat_map(|(time, wanted)| separators.map(|gap| (format!("{time}{gap}喝水"), wanted)));
    assert_none(lines.filter_map(|(line, wanted)| {
        let found = split(&line);
        (found != format!("{wanted} | 喝水")).then(|| format!("{line}: {found}"))
    }));
}

#[test]
fn the_same_times_work_as_options_and_every_one_comes() {
    assert_none(TIMES.iter().filter_map(|(time, wanted)| {
        let found = JobSchedule::parse([None, None, Some(*time)], Some("Asia/Shanghai"), now());
        let found = found.map(|schedule| show(&schedule)).unwrap_or_else(|error| error.to_string());
        (found != *wanted).then(|| format!("{time}: {found}"))
    }));
    for (every, wanted) in [("30分钟", "every 1800"), ("每隔两小时", "every 7200"), ("周一9点", "0 9 * * 1")]
    {
        assert_eq!(show(&JobSchedule::parse([None, Some(every), None], Some("UTC"), now()).unwrap()), wanted);
    }
    assert!(JobSchedule::parse([None, None, Some("明天9点喝水")], Some("UTC"), now()).is_err());
}

#[test]
fn a_task_keeps_a_start_that_looks_like_part_of_the_time() {
    let cases = [
        ("every 30分钟 喝水", "every 1800 | 喝水"),
        ("every ３０m喝水", "every 1800 | 喝水"),
        ("at 明天9点 喝水", "2026-12-31 09:00 | 喝水"),
        ("at明天9点喝水", "2026-12-31 09:00 | 喝水"),
        ("at 2027-02-01 下午3点开会", "2027-02-01 15:00 | 开会"),
        ("in 10分钟 后台备份", "2026-12-30 15:10 | 后台备份"),
        ("明天9点 UTC 开会", "2026-12-31 17:00 | 开会"),
        ("明天九点一起吃饭", "2026-12-31 09:00 | 一起吃饭"),
        ("每天9点10个单词", "0 9 * * * | 10个单词"),
        ("每天9点 10 分钟冥想", "0 9 * * * | 10 分钟冥想"),
        ("每天九点整理邮件", "0 9 * * * | 整理邮件"),
        ("每天8点15分析数据", "15 8 * * * | 分析数据"),
        ("每天9:00 分配任务", "0 9 * * * | 分配任务"),
        ("每天九点每日新闻", "0 9 * * * | 每日新闻"),
        ("每天9点到公司打卡", "0 9 * * * | 到公司打卡"),
        ("每天早报", "0 9 * * * | 早报"),
        ("每周五一起吃饭", "0 9 * * 5 | 一起吃饭"),
        ("每周五，一起吃饭", "0 9 * * 5 | 一起吃饭"),
        ("每周一日报", "0 9 * * 1 | 日报"),
        ("每周一 三件事", "0 9 * * 1 | 三件事"),
        ("十分钟后 三点的会\n带上ＰＰＴ", "2026-12-30 15:10 | 三点的会\n带上ＰＰＴ"),
        ("每晚11点 /dream", "0 23 * * * | /dream"),
    ];
    assert_none(cases.into_iter().filter(|(line, wanted)| split(line) != *wanted).map(|(line, _)| split(line)));
}

#[test]
fn beijing_time_holds_in_any_zone() {
    let (schedule, _) = JobSchedule::parse_with_prompt_in("北京时间每天9点 早报", TimeZone::UTC, now()).unwrap();
    assert_eq!(schedule, JobSchedule::Cron { expression: "0 9 * * *".into(), zone: "Asia/Shanghai".into() });
}

#[test]
fn what_is_ambiguous_impossible_or_only_partly_understood_is_refused_with_its_cause() {
    let cases = [
        ("明天3点 开会", "morning or the afternoon"),
        ("八点 吃药", "morning or the afternoon"),
        ("每隔一天 浇花", "every other"),
        ("明天下午 开会", "names no hour"),
        ("今天 交报告", "names no hour"),
        ("明天25点 x", "no such time of day"),
        ("每天9点61分 x", "no such time of day"),
        ("明天上午15点 x", "not in that part of the day"),
        ("2月30日 x", "no such date"),
        ("每月32号 x", "no such date"),
        ("99999999999年1月1日 x", "no such date"),
        ("今天上午9点 x", "has passed"),
        ("这周一 x", "has passed"),
        ("每0分钟 x", "no length"),
        ("99999999999天后 x", "no length"),
        ("明天9点 Asia/Shangai x", "no time zone"),
        ("at 9:00 pm Asia/Shangai x", "no time zone"),
        ("every 1h 30m Asia/Shangai x", "no time zone"),
        ("every day 查看构建", "no length"),
        ("农历八月十五 x", "not understood"),
        ("at 下班以后 x", "not understood"),
        ("每月第一个周一 x", "not understood"),
        ("每天9点到18点每小时喝水", "not understood"),
        ("工作日 每小时喝水", "not understood"),
        ("每小时 9点到18点 喝水", "not understood"),
        ("每天9点（周末除外）喝水", "not understood"),
        ("每天9点和18点半 x", "not understood"),
        ("每两周周五 x", "not understood"),
        ("每天三次吃药", "not understood"),
        ("每周一次大扫除", "not understood"),
        ("明天九点差五分 x", "not understood"),
        ("明天9点前交报告", "not understood"),
        ("下周一三五 x", "not understood"),
        ("明天 提醒我下午三点开会", "not understood"),
        ("tomorrow morning x", "not understood"),
    ];
    let wrong = cases.into_iter().filter(|(line, cause)| !split(line).contains(cause));
    assert_none(wrong.map(|(line, _)| format!("{line}: {}", split(line))));
}

#[test]
fn any_mixture_of_the_words_is_refused_or_gives_a_schedule_without_a_panic() {
    let pieces: Vec<char> = TIMES.iter().flat_map(|(time, _)| time.chars()).collect();
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..3000 {
        let mut text: Vec<char> = TIMES[random.usize(..TIMES.len())].0.chars().collect();
        for _ in 0..random.usize(1..4) {
            text.insert(random.usize(..=text.len()), pieces[random.usize(..pieces.len())]);
        }
        let text = String::from_iter(text);
        if let Some(phrase) = TimePhrase::read(&text, Keyword::At) {
            assert!(text.trim().starts_with(phrase.text) && text.trim().ends_with(phrase.rest), "{text}");
            if let Ok(schedule) = phrase.resolve(shanghai(), now()) {
                assert!(schedule.first_slot(now()).is_some(), "{text}");
            }
        }
    }
}
