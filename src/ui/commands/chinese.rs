//! The Chinese names of the slash commands, and of the words that they take. They work in either language.

use crate::i18n::{self, Language};
use crate::text::width::pad;

/// A column that holds any name with its slash, and a gap.
const NAME_COLUMNS: usize = 11;

/// Each command's or built-in skill's names. The first is the one that is shown.
const NAMES: &[(&str, &[&str])] = &[
    ("add-dir", &["添加目录", "添加文件夹"]),
    ("agents", &["子代理", "代理"]),
    ("approve", &["批准"]),
    ("bg", &["转后台"]),
    ("bisect", &["二分查找"]),
    ("blame", &["追溯"]),
    ("board", &["看板"]),
    ("btw", &["顺便问"]),
    ("clip", &["选择复制"]),
    ("code-review", &["代码审查"]),
    ("compact", &["总结", "压缩"]),
    ("context", &["上下文"]),
    ("copy", &["复制"]),
    ("cost", &["费用", "用量"]),
    ("cron", &["定时", "定时任务"]),
    ("detach", &["分离"]),
    ("diff", &["审阅", "改动"]),
    ("dream", &["整理记忆"]),
    ("editor", &["编辑器"]),
    ("effort", &["思考强度"]),
    ("export", &["导出"]),
    ("find", &["查找", "搜索"]),
    ("fork", &["分叉"]),
    ("goal", &["目标"]),
    ("help", &["帮助"]),
    ("history", &["历史"]),
    ("hooks", &["钩子"]),
    ("image", &["图片"]),
    ("import", &["导入对话"]),
    ("inbox", &["收件箱"]),
    ("init", &["初始化"]),
    ("jobs", &["后台任务"]),
    ("ladder", &["阶梯"]),
    ("later", &["错峰", "稍后"]),
    ("marketplace", &["插件市场", "市场"]),
    ("mcp", &["服务器"]),
    ("memory", &["记忆"]),
    ("mine", &["我的改动"]),
    ("mode", &["模式"]),
    ("model", &["模型"]),
    ("mouse", &["鼠标"]),
    ("new", &["新会话", "新建", "清空"]),
    ("next", &["下一分支"]),
    ("pager", &["分页"]),
    ("palette", &["命令"]),
    ("panel", &["面板"]),
    ("permissions", &["权限"]),
    ("plugins", &["插件"]),
    ("prev", &["上一分支"]),
    ("prices", &["价格"]),
    ("quit", &["退出"]),
    ("race", &["竞赛"]),
    ("rag", &["知识库"]),
    ("reasoning", &["思考过程"]),
    ("rename", &["重命名"]),
    ("research", &["调研"]),
    ("retry", &["重试"]),
    ("revert", &["还原"]),
    ("rewind", &["回退"]),
    ("sessions", &["会话"]),
    ("setup", &["配置", "设置"]),
    ("shell", &["运行命令"]),
    ("skills", &["技能"]),
    ("switch", &["迁移"]),
    ("terminal", &["终端"]),
    ("theme", &["主题"]),
    ("tools", &["工具"]),
    ("tree", &["会话树"]),
];

/// A command, a word that may follow it, and that word's names. The first is the one that is shown.
const KEYWORDS: &[(&str, &str, &[&str])] = &[
    ("approve", "clean", &["仅计划"]),
    ("diff", "branch", &["分支"]),
    ("diff", "turn", &["回合"]),
    ("diff", "uncommitted", &["未提交"]),
    ("dream", "undo", &["撤销"]),
    ("effort", "default", &["默认"]),
    ("effort", "off", &["关", "关闭"]),
    ("effort", "low", &["低"]),
    ("effort", "medium", &["中"]),
    ("effort", "high", &["高"]),
    ("effort", "max", &["最高"]),
    ("ladder", "off", &["取消"]),
    ("marketplace", "add", &["添加"]),
    ("memory", "add", &["添加"]),
    ("memory", "import", &["导入"]),
    ("memory", "lint", &["检查"]),
    ("mode", "ask", &["询问"]),
    ("mode", "accept-edits", &["接受编辑"]),
    ("mode", "plan", &["计划"]),
    ("mode", "auto", &["自动"]),
    ("race", "off", &["取消"]),
    ("rag", "status", &["状态"]),
    ("rag", "ingest", &["导入"]),
    ("rag", "forget", &["移除"]),
    ("rag", "search", &["搜索"]),
    ("rag", "stop", &["停止"]),
    ("rewind", "start", &["开头"]),
    ("rewind", "undo", &["撤销"]),
    ("skills", "new", &["新建"]),
    ("skills", "reload", &["重新加载"]),
    ("theme", "dark", &["深色"]),
    ("theme", "light", &["浅色"]),
];

pub fn names_of(command: &str) -> &'static [&'static str] {
    NAMES.iter().find(|(name, _)| *name == command).map_or(&[], |(_, names)| names)
}

/// The name to show beside the English one, which only a Chinese screen does.
pub fn shown_name_of(command: &str) -> Option<&'static str> {
    names_of(command).first().copied().filter(|_| i18n::language() == Language::Chinese)
}

/// The cell for a name in a list of commands. Only a Chinese screen keeps the column where there is no name.
pub fn name_column(name: Option<&str>) -> String {
    match (name, i18n::language()) {
        (Some(name), _) => pad(&format!("/{name}"), NAME_COLUMNS),
        (None, Language::Chinese) => pad("", NAME_COLUMNS),
        (None, Language::English) => String::new(),
    }
}

/// What was typed after a command, with its first word in English if that is one of the command's keywords.
pub fn argument_in_english(command: &str, argument: &str) -> String {
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    match KEYWORDS.iter().find(|(owner, _, names)| *owner == command && names.contains(&first)) {
        Some((_, keyword, _)) => format!("{keyword} {rest}").trim_end().to_owned(),
        None => argument.to_owned(),
    }
}

/// A hint such as `[new NAME]` in the user's language. That of a command of the user's stays as they wrote it.
pub fn localized_hint(command: &str, hint: &str) -> String {
    if shown_name_of(command).is_none() {
        return hint.to_owned();
    }
    let mut hint = i18n::localize_placeholders(hint);
    for (_, keyword, names) in KEYWORDS.iter().filter(|(owner, ..)| *owner == command) {
        hint = hint.replace(keyword, names[0]);
    }
    hint
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::text::width::width;
    use crate::ui::commands::slash_commands;

    #[test]
    fn every_command_has_a_chinese_name_of_its_own() {
        for command in slash_commands() {
            assert!(!names_of(command.name).is_empty(), "add /{} to NAMES", command.name);
        }
        let mut taken = HashSet::new();
        for (_, names) in NAMES {
            assert!(width(names[0]) + 2 <= NAME_COLUMNS, "{} is too wide", names[0]);
            assert!(names.iter().all(|name| taken.insert(name)), "one of {names:?} is taken");
        }
    }

    #[test]
    fn only_a_whole_first_word_of_the_right_command_is_a_keyword() {
        assert_eq!(argument_in_english("rag", "导入\u{3000}导入 资料"), "ingest 导入 资料");
        assert_eq!(argument_in_english("rag", "导入流程"), "导入流程");
        assert_eq!(argument_in_english("rename", "撤销"), "撤销");
    }
}
