"""Which edits keep the same bug, and which doubts remain.

There are three policies: `with_reference`, `without_reference` and `polluter`. Each is a module
with the functions of `constraints.Policy`, and one is chosen for a test before its search begins.

What always holds:

- A policy looks at a `Target` and returns frozen `Constraints`. It keeps no state, and changes
  neither the test's code nor a runner.
- It learns only through the target's gate and reruns, so the budget, the guard and the rules for
  flaky reruns cover all that it asks. It starts no process and reads no clock.
- It may take a first few edits itself, where the later ones depend on them. Every other edit comes
  from the one schedule of passes.
- It can only hold edits back. No policy lets the gate take a candidate that does not reproduce.
- Protective steps and teardown stay. Only `polluter` releases one: a patch in this process, after
  which nothing else is left to run.
- Where it lets an edit through that no rerun can justify, `doubts` says so.
- With no reference, no value is made up, and `twin` or `reliance` vouches for what else goes.
"""
