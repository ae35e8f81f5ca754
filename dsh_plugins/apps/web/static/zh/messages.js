// The server's messages in Chinese, one sentence at a time. `{name}` matches any text.

export default {
  "{path} is not a folder.": "{path} 不是文件夹。",
  "Check the path.": "请检查路径。",
  "the files have changed.": "文件已有改动。",
  "Reload the page to read them.": "请刷新页面后重新查看。",
  "open the link that `dsh web` printed.": "请打开 dsh web 在终端中显示的链接。",
  "the request is over 48 MiB.": "请求超过 48 MiB。",
  "the request must be a JSON object.": "请求必须是 JSON 对象。",
  "Did you mean {name}?": "你是指 {name} 吗？",
  "Known: {names}.": "可选：{names}。",

  // Sessions and messages
  "there is no command {name}.": "没有命令 {name}。",
  "this session has no event {n}.": "此会话中没有事件 {n}。",
  "this session has no such turn.": "此会话中没有这一轮。",
  "this session has no such message.": "此会话中没有这条消息。",
  "this session no longer has that subagent.": "此会话已没有该子智能体。",
  "this is a subagent's session.": "这是子智能体的会话。",
  "Send your message in its parent's session.": "请在上级会话中发消息。",
  "the agent has already taken this message.": "智能体已经收到这条消息。",
  "the message is empty.": "消息是空的。",
  "there is no format {name}.": "没有格式 {name}。",
  "The browser downloads {name}.{suffix}.": "浏览器将下载 {name}.{suffix}。",
  "write your remark after /feedback.": "请在 /feedback 后面写下备注。",
  "Kept in this session's log.": "已保存在此会话的日志中。",
  "It is sent neither to the model nor to anyone else.": "它不会发给模型或其他任何人。",
  "a message can have up to {n} files.": "每条消息最多 {n} 个文件。",
  "a file's data must be Base64.": "文件数据必须是 Base64。",
  "this request has already been answered or withdrawn.": "此请求已被回答或撤回。",
  "that is not one of the possible answers.": "这不是可选的回答。",
  "there is no such image.": "没有这张图片。",

  // Files, the editor and the terminal
  "the workspace has no file or folder {path}.": "工作区中没有文件或文件夹 {path}。",
  "{path} cannot be read: {cause}.": "无法读取 {path}：{cause}。",
  "Name your editor in Settings, Plugins, web-editor, such as [code].":
    "请在“设置 > 插件 > web-editor”中指定编辑器，例如 [code]。",
  "there is no file {path} on this computer.": "这台电脑上没有文件 {path}。",
  "{program} cannot be started: {cause}.": "无法启动 {program}：{cause}。",
  "{program} failed with the exit code {n}.": "{program} 失败，退出码为 {n}。",
  "this computer has no default text editor.": "这台电脑没有默认的文本编辑器。",
  "the shell has ended.": "shell 已结束。",
  "{n} shells are open.": "已打开 {n} 个 shell。",
  "Close one of them first.": "请先关闭其中一个。",
  "the program in the terminal has not taken all of the input.": "终端中的程序没有接收全部输入。",

  // Plugins that add to the page
  "the page has no slot {name}.": "页面中没有插槽 {name}。",
  "the {slot} {id} needs `render`, `script` or `style`.":
    "{slot} {id} 需要 render、script 或 style。",
  "a route must start with a slash.": "路由必须以斜杠开头。",
  "Write '/{path}'.": "请写成 '/{path}'。",
  "the plugin behind this view is not loaded any more.": "提供此视图的插件已卸载。",

  // Reverting and committing
  "the agent is working.": "智能体正在工作。",
  "Stop it or wait for it, and then revert.": "请先停止它或等它完成，再还原。",
  "the diff of {path} has changed.": "{path} 的差异已变化。",
  "Look at it again.": "请重新查看。",
  "{path} is no longer a plain file.": "{path} 已不是普通文件。",
  "Rewind the turn instead.": "请改为回退这一轮。",
  "Revert the whole file, or rewind the turn.": "请还原整个文件，或回退这一轮。",
  "the diff of {path} hides a key or bytes that are not UTF-8.":
    "{path} 的差异隐藏了密钥或非 UTF-8 的字节。",
  "these lines of {path} have been edited since, so nothing was reverted.":
    "{path} 的这些行之后又被编辑过，因此没有还原任何内容。",
  "Open the file to change it by hand.": "请打开文件手动修改。",
  "{path} cannot be reverted: {cause}.": "无法还原 {path}：{cause}。",
  "a commit needs a message and at least one file.": "提交需要一条说明和至少一个文件。",
  "{path} has no changes to commit any more.": "{path} 已没有可提交的更改。",
  "a {operation} is in progress, so nothing was committed.":
    "git {operation} 正在进行，因此没有提交任何内容。",
  "Finish it in the terminal first.": "请先在终端中完成它。",
  "{path} has a conflict, so nothing was committed.": "{path} 有冲突，因此没有提交任何内容。",
  "Resolve it, and run `git add` on it.": "请解决冲突，并对它运行 git add。",
  "{path} is to be removed from git, but its path still exists.":
    "{path} 将从 git 中移除，但该路径仍然存在。",
  "Untick it, or commit in the terminal.": "请取消勾选它，或在终端中提交。",
  "git cannot run in {path}: {cause}.": "git 无法在 {path} 中运行：{cause}。",
  "git {command} did not finish in {n} s.": "git {command} 未在 {n} 秒内完成。",
  "this repository has git hooks ({names}).": "此仓库有 git 钩子（{names}）。",
  "They run outside the sandbox, and may run files that the agent has changed.":
    "它们在沙箱之外运行，可能会执行智能体改动过的文件。",
  "Choose whether to run them.": "请选择是否运行它们。",
  "git is not installed.": "没有安装 git。",
  "Install it, and try again.": "请安装后重试。",

  // Settings
  "this was not saved, because {sentence}": "未保存：{sentence}",
  "{key} must be {expected}.": "{key} 必须{expected}。",
  "{path} cannot be added to.": "无法向 {path} 添加内容。",
  "Start each entry with `- `.": "请让每个条目以“- ”开头。",
  "{path} is not UTF-8.": "{path} 不是 UTF-8 编码。",
  "Save it as UTF-8, or edit it by hand.": "请将其另存为 UTF-8，或手动编辑。",
  "this needs the row {id}, which a patch has removed.": "这需要配置行 {id}，但它已被补丁移除。",
  "{id} is also set by hand, in {places}.": "{id} 还在 {places} 中被手动设置。",
  "Change it there.": "请在那里修改。",
  "there is no row {id}.": "没有配置行 {id}。",
  "this page needs {id}.": "此页面需要 {id}。",
  "Switch it in a patch file.": "请在补丁文件中开关它。",
  "{id} is needed by {others}.": "{others} 依赖 {id}。",
  "Switch those off first.": "请先关闭它们。",
  "{key} holds a secret, so edit it in {path}.": "{key} 含有机密，请在 {path} 中编辑。",
  "the command is empty, or has an unclosed quote.": "命令为空，或有未闭合的引号。",
  "the server {name} gave a sign-in address that is not a web page.":
    "服务器 {name} 给出的登录地址不是网页。",
  "line {n} must have the form NAME{sign}VALUE.": "第 {n} 行的格式必须是 NAME{sign}VALUE。",
  "{name} is set in the environment of dsh web.": "{name} 是在 dsh web 的环境变量中设置的。",
  "{name} is set in {path}.": "{name} 是在 {path} 中设置的。",
  "Remove it from that file.": "请从该文件中移除它。",
  "the key is empty or contains an invalid character.": "密钥为空或含有无效字符。",
  "Copy it again.": "请重新复制。",
  "a provider's name may have only lowercase letters, digits and hyphens.":
    "提供商名称只能包含小写字母、数字和连字符。",
  "the address has a hidden secret in it.": "地址中含有已隐藏的密钥。",
  "Type that in again.": "请重新输入该密钥。",
  "there is a provider {name} already.": "已有名为 {name} 的提供商。",
  "Edit that, or rename this one.": "请编辑它，或换一个名称。",
  "a mode's name may have only lowercase letters, digits and hyphens.":
    "模式名称只能包含小写字母、数字和连字符。",
  "there is a mode {name} already.": "已有名为 {name} 的模式。",
  "Choose another name.": "请换一个名称。",
  "the file has been deleted meanwhile.": "该文件已被删除。",
  "Copy your text to a new mode.": "请把你的文本复制到新模式中。",
  "the file has changed meanwhile.": "该文件已被更改。",
  "Save again to replace it.": "再次保存将覆盖它。",
  "{name} is the default mode.": "{name} 是默认模式。",
  "Make another one the default first.": "请先把另一个模式设为默认。",
  "{path} has a form that this page cannot edit.": "此页面无法编辑 {path} 的这种写法。",
  "Set {key} there.": "请在该文件中设置 {key}。",
  "no row would run the agent.": "将没有配置行来运行智能体。",
  "there would be no mode {name}.": "将不存在模式 {name}。",
  "no row would choose a model.": "将没有配置行来选择模型。",
  "the default model {name} would not exist.": "默认模型 {name} 将不存在。",
  "Choose another default model first.": "请先选择另一个默认模型。",
  "no row would provide {api}, the protocol of the default model.":
    "将没有配置行提供 {api}，而它是默认模型的协议。",

  // Worktrees
  "this session has no worktree.": "此会话没有工作树。",
  "no session of {path} has a worktree.": "{path} 的会话都没有工作树。",
  "Leave out --continue.": "请去掉 --continue。",
  "a worktree needs a git repository with a commit, and {path} is not in one.":
    "工作树需要一个已有提交的 git 仓库，而 {path} 不在这样的仓库中。",
  "Commit something first, or work without a worktree.": "请先提交一次，或不使用工作树。",
  "the worktree starts from the last commit.": "工作树从最近一次提交开始。",
  "Copied from the checkout: {paths}.": "已从原目录复制：{paths}。",
  "Left out, because the changes are not committed: {paths}.": "因更改尚未提交而未带入：{paths}。",
  "Not in the worktree: {paths}.": "工作树中没有：{paths}。",
  "The agent is told to install what it needs.": "已告知智能体自行安装所需内容。",
  "To have more files copied, list them in {file}.": "如需复制更多文件，请将其列在 {file} 中。",
  "this session's changes are in {path}, on {branch}.":
    "此会话的更改位于 {path}，分支为 {branch}。",
  "To merge them: {command}": "合并方法：{command}",
  "the worktree {name} has been removed.": "工作树 {name} 已被移除。",
  "{path} is not on the branch that this work began from.": "{path} 当前不在这项工作起始的分支上。",
  "Switch to {branch}, or merge by hand.": "请切换到 {branch}，或手动合并。",
  "Run `git merge {branch}` yourself.": "请自行运行 git merge {branch}。",
  "the worktree has unresolved conflicts.": "工作树中有未解决的冲突。",
  "a rebase or a cherry-pick is under way in the worktree.": "工作树中正在进行变基或拣选。",
  "Ask the agent to finish or abort it, and try again.": "请让智能体完成或中止它，然后重试。",
  "this work would replace your {path}, which git does not track.":
    "这些工作会替换你的 {path}，而 git 没有跟踪该文件。",
  "Ask the agent to take it out of its commits, or move yours away.":
    "请让智能体把它从提交中去掉，或把你的文件移走。",
  "you have staged changes to {paths}.": "你对 {paths} 有已暂存的更改。",
  "Commit or unstage them, and try again.": "请提交或取消暂存后重试。",
  "git cannot update your checkout, so nothing was merged.":
    "git 无法更新你的检出目录，因此没有合并任何内容。",
  "this work would replace your submodule {path}.": "这些工作会替换你的子模块 {path}。",
  "Run `git submodule deinit {path}`, and try again.": "请运行 git submodule deinit {path} 后重试。",
  "Resolve those first.": "请先解决它们。",
  "{path} is a git repository, so its files would not be merged.":
    "{path} 是一个 git 仓库，其中的文件不会被合并。",
  "Remove its .git folder, or have git ignore it.": "请删除它的 .git 文件夹，或让 git 忽略它。",
  "this work changes {path}, which git would run as a hook.":
    "这项工作更改了 {path}，而 git 会把它作为钩子运行。",
  "Read that change, and then run `git merge {commit}` yourself.":
    "请先阅读该更改，再自行运行 git merge {commit}。",
  "the submodule {path} has changes that are not committed.": "子模块 {path} 中有尚未提交的更改。",
  "Ask the agent to commit them, and try again.": "请让智能体提交这些更改，然后重试。",
  "the merge brought new commits of the submodule {path}.": "此次合并带来了子模块 {path} 的新提交。",
  "To check them out, run `git submodule update --recursive`.":
    "要检出这些提交，请运行 git submodule update --recursive。",
  "Nothing was merged.": "没有合并任何内容。",
  "{branch} has changed the same lines, in {paths}.": "{branch} 更改了 {paths} 中相同的行。",
  "Ask the agent to merge {branch} into its branch, and try again.":
    "请让智能体把 {branch} 合并到它的分支，然后重试。",
  "a merge is under way in {path}.": "{path} 中有一次合并正在进行。",
  "Finish that first.": "请先完成它。",
  "the worktree {name} holds work that is not merged.": "工作树 {name} 中有尚未合并的工作。",
  "Look at it again before you discard it.": "丢弃之前请重新查看。",
  "a session is working in the worktree {name}.": "有会话正在工作树 {name} 中工作。",
  "Stop it, or close it in the other dsh.": "请停止它，或在另一个 dsh 中关闭它。",

  // Schedules
  "a subagent cannot make schedules.": "子智能体不能创建定时任务。",
  "Ask your parent to.": "请让上级会话创建。",
  "a prompt must have 1 to {n} characters.": "提示词必须有 1 到 {n} 个字符。",
  "a session can have at most {n} schedules.": "每个会话最多 {n} 个定时任务。",
  "Delete one first.": "请先删除一个。",
  "there is no schedule {id}.": "没有定时任务 {id}。",
  "a schedule of the session {id} cannot run: {sentence}":
    "会话 {id} 的一个定时任务无法运行：{sentence}",
  "the schedules of the session {id} have stopped: {sentence}":
    "会话 {id} 的定时任务已停止：{sentence}",
  "its folder {path} is gone.": "它的文件夹 {path} 已不存在。",
  "Delete the session to remove its schedules.": "删除该会话即可移除其定时任务。",
  "the session was opened again without --no-network.": "该会话在没有 --no-network 时被重新打开。",
  "the session has reached --{flag} {n}.": "该会话已达到 --{flag} {n}。",
  "{name} is not a time zone.": "{name} 不是时区。",
  "Use a name such as Europe/Paris.": "请使用 Asia/Shanghai 这样的名称。",
  "give exactly one of after_seconds, at, every_seconds and cron.":
    "after_seconds、at、every_seconds 和 cron 必须且只能给出一个。",
  "a schedule may run at most once in {n} seconds.": "定时任务每 {n} 秒最多运行一次。",
  "the cron line {line} matches no date.": "cron 表达式 {line} 不匹配任何日期。",
  "the time must be in the next ten years.": "时间必须在未来十年之内。",
  "It is now {time}.": "现在是 {time}。",
  "{text} is not a date and time such as 2030-01-31T09:00.":
    "{text} 不是 2030-01-31T09:00 这样的日期和时间。",
  "{line} is not a cron line: {cause}.": "{line} 不是 cron 表达式：{cause}。",
  "It takes minute, hour, day, month and weekday, as in `0 9 * * 1-5`.":
    "它依次是分、时、日、月、星期，例如 0 9 * * 1-5。",

  // Why a call needs approval, and why a rewind leaves a file
  "it asks for {access}: {justification}": "它请求 {access}：{justification}",
  "it asks for the real secrets in .env files and in variables: {justification}":
    "它请求 .env 文件和变量中的真实机密：{justification}",
  "the rule {rule} says to ask": "规则 {rule} 要求先询问",
  "a plugin says to ask": "某个插件要求先询问",
  "a hook asks for your approval": "某个钩子请求你批准",
  "the preset is read-only, and this tool runs outside the sandbox":
    "当前权限为只读，而此工具在沙箱之外运行",
  "{path}: changed outside the agent's calls": "{path}：不是智能体的调用所更改的",
  "{path}: a background job, another run or you may have changed it":
    "{path}：可能是后台任务、其他运行或你更改的",
  "{path}: {why}, so it has no copy": "{path}：{why}，因此没有副本",
  "{path}: its copy has been cleaned up": "{path}：它的副本已被清理",
  "{path}: the folder holds files that stay": "{path}：该文件夹中有要保留的文件",

  // Why the cache missed
  "earlier messages were replaced": "较早的消息被替换了",
  "nothing changed; the provider dropped its cache within {n} min":
    "没有任何变化；提供商在 {n} 分钟内丢弃了缓存",
  "the model went from {before} to {after}": "模型从 {before} 换成了 {after}",
};
