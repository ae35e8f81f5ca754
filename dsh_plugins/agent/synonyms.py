"""What other harnesses call our tools and their parameters. Models bring these names along.

The names are in lower case and without separators. A name is only looked up here if the agent has
no tool, or the tool no parameter, of that name.
"""

_OTHER_NAMES = {
    "bash": "shell sh exec execcommand shellcommand localshell containerexec runshellcommand"
    " runcommand executecommand executebash runterminalcmd runterminalcommand runinterminal",
    "read": "readfile view viewfile openfile cat ls listdir listdirectory listfiles notebookread",
    "read_image": "viewimage",
    "write": "writefile createfile writetofile savefile",
    "edit": "editfile multiedit replace strreplace searchreplace replaceinfile replacestringinfile",
    "str_replace_editor": "strreplacebasededittool texteditor",
    "apply_patch": "patch",
    "glob": "find findfiles filesearch globfilesearch",
    "grep": "rg ripgrep grepsearch grepfiles searchfilecontent",
    "todo_write": "updateplan writetodos updatetodolist",
    "web_fetch": "fetch fetchurl fetchwebpage",
    "web_search": "googlewebsearch searchweb",
    "subagent": "task agent spawnagent",
    "job_output": "bashoutput taskoutput",
    "job_kill": "killshell killbash taskstop",
    "ask_user_question": "askuser requestuserinput",
    "tool_search": "searchtools findtools",
    "tool_call": "calltool usetool",
}
TOOLS = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}
"""The tool that each name stands for."""

EDITOR = "str_replace_editor"
EDITOR_COMMANDS = {"view": "read", "create": "write", "str_replace": "edit"}
"""The tool that does the work of each of the editor's commands, for an agent without it."""

PARAMETERS = [
    frozenset(names.split())
    for names in (
        "filepath path file filename targetfile absolutepath notebookpath"
        " dirpath directory dir folder targetdirectory",
        "oldstring oldstr oldtext old search",
        "newstring newstr newtext new replace replacement",
        "content contents filetext filecontent text step",
        "command cmd",
        "workdir cwd workingdirectory directory dirpath dir",
        "runinbackground background isbackground",
        "pattern regex query globpattern",
        "include glob includepattern filepattern",
        "ignorecase caseinsensitive",
        "context contextlines",
        "literal fixedstrings",
        "offset startline",
        "limit headlimit maxresults maxlines",
        "replaceall allowmultiple",
        "patch input patchtext",
        "queries query",
        "todos plan",
        "jobid bashid shellid taskid id",
        "agentid subagentid id",
        "maxrounds maxgoalrounds",
        "name skill",
    )
]
"""Groups of names that mean the same parameter."""

REMARKS = frozenset(["description", "explanation", "instruction", "reason", "prompt"])
"""Parameters in which a model says why it reads, edits or runs something. They can be dropped."""
