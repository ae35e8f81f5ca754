# A shell that keeps its state, an editor, and nothing else.
- insert:
    - id: mode-profile
      name: mode-profile
      config:
        allow: []
        persona: You are a coding agent. Do the user's task with the tools, and check your work.
        complete: true
    - {id: tool-bash-persistent, name: tool-bash-persistent}
    - {id: tool-str-replace-editor, name: tool-str-replace-editor, config: {patches: true}}
