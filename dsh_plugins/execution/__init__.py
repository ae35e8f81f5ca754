"""Files, processes, and the sandbox around both.

To audit the sandbox, follow one command:

1. `policy_rules` and `views` turn a policy into a `View`: what may be read, written or masked.
2. One of the `backends` turns the view into mounts or rules, and the `helper` starts inside them.
3. `local_subprocess` sends the command to the helper. For file tools, `local_fs` checks the rules.
4. `protection` undoes what no mount could prevent, and `refusals` tells the model what was refused.
5. While a job outlives its call, `job_guard` keeps new secret files from it.
"""
