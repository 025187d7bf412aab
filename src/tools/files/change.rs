//! What the tools that write files share: plan a change, show it, and put it in place in one step.

use anyhow::{Result, ensure};

use super::disk;
use super::plan::{ChangePlan, FileOperation};
use crate::i18n::Context;
use crate::policy::ResolvedPath;
use crate::protocol::CallPreview;
use crate::text::head;
use crate::tools::{PreparedCall, SingleFileCall, ToolContext, ToolFuture, ToolOutput, ToolRun, run_blocking};

const LOGGED_PATCH_BYTES: usize = 64 << 10;

/// A prepared call of `write_file`, `edit_file` or `apply_patch`.
pub struct FileChangeCall {
    operations: Vec<FileOperation>,
    /// Each path as it was named, since a rule may cover one link to a file and not another.
    targets: Vec<ResolvedPath>,
    single_file_calls: Vec<SingleFileCall>,
    /// The plan that a person was shown. It is the one that is carried out.
    previewed_plan: Option<ChangePlan>,
}

impl FileChangeCall {
    /// For `single_file_calls`, see [`PreparedCall::single_file_calls`].
    pub fn boxed(operations: Vec<FileOperation>, single_file_calls: Vec<SingleFileCall>) -> Box<dyn PreparedCall> {
        let mut targets: Vec<ResolvedPath> = Vec::new();
        for operation in &operations {
            let (target, destination) = match operation {
                FileOperation::Edit { target, move_to, .. } => (target, move_to.as_ref()),
                FileOperation::Write { target, .. } | FileOperation::Delete { target } => (target, None),
            };
            for target in std::iter::once(target).chain(destination) {
                if !targets.contains(target) {
                    targets.push(target.clone());
                }
            }
        }
        Box::new(Self { operations, targets, single_file_calls, previewed_plan: None })
    }

    fn plan(&self, tool_context: &ToolContext) -> Result<ChangePlan> {
        let plan = ChangePlan::new(&self.operations, tool_context);
        if self.operations.len() > 1 { plan.context("no file was changed") } else { plan }
    }
}

impl PreparedCall for FileChangeCall {
    fn target(&self) -> Option<&ResolvedPath> {
        self.targets.first().filter(|_| self.targets.len() == 1)
    }

    fn write_targets(&self) -> &[ResolvedPath] {
        if self.targets.len() == 1 { &[] } else { &self.targets }
    }

    fn single_file_calls(&self) -> &[SingleFileCall] {
        &self.single_file_calls
    }

    fn preview(&mut self, tool_context: &ToolContext) -> Result<CallPreview> {
        let plan = self.plan(tool_context)?;
        Ok(CallPreview::Diff(self.previewed_plan.insert(plan).diff(tool_context)))
    }

    /// Planning can take seconds in a large file, and is abandoned on cancel. The write waits for no lock, and is not
    /// abandoned, so that its result is always the truth.
    fn run(mut self: Box<Self>, run: ToolRun) -> ToolFuture {
        let tool_context = run.context.clone();
        let planning = run_blocking(move || match self.previewed_plan.take() {
            Some(plan) => Ok(plan),
            None => self.plan(&tool_context),
        });
        Box::pin(async move {
            let Some(plan) = run.cancel.run_until_cancelled(planning).await.transpose()? else {
                return Ok(ToolOutput::cancelled());
            };
            run_blocking(move || apply(&plan, &run.context)).await
        })
    }
}

fn apply(plan: &ChangePlan, tool_context: &ToolContext) -> Result<ToolOutput> {
    for file in &plan.files {
        // A link on the way may have been redirected since the call was permitted.
        let is_same_path = tool_context.resolver.resolve_path(file.target.path())?.path() == file.target.path();
        ensure!(
            is_same_path && disk::read(&file.target)?.as_ref().map(|(bytes, _)| &**bytes) == file.old_bytes(),
            "{} changed while this call waited; read it again first",
            file.target.display_name
        );
    }
    let mut output = ToolOutput::ok(plan.report());
    if plan.changes_nothing() {
        return Ok(output);
    }
    disk::write_all(&plan.files)?;

    let mut diff = plan.diff(tool_context);
    diff.patch = head(&diff.patch, LOGGED_PATCH_BYTES).into();
    output.detail.diff = Some(Box::new(diff));
    let mut seen_files = plan.seen_files();
    output.detail.seen = seen_files.next();
    output.detail.also_seen = seen_files.collect();
    Ok(output)
}
