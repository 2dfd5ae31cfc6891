const ERROR_LINE = /\[Claude stderr\]|\[[\w-]+\] (Execution failed|Fatal error):|Error:/;
const LOST = /No conversation found|Codex thread lost|no rollout found/;
/** The executor also prints the prompt, and for some tools all that the agent reads. So the words alone prove nothing. */
const COMPLAINT = new RegExp(`^((${ERROR_LINE.source}).*)?(${LOST.source})`, 'gm');

/** What to tell the user if the executor's output says that the tool could not find its conversation. */
export function adviceOnLostConversation(prompt: string, output: string): string | undefined {
  if (!output.match(COMPLAINT)?.some((words) => !prompt.includes(words))) return undefined;
  return 'this conversation is not in the sandbox\'s agent folder. If it began before agor-sandbox was set up, run "agor-sandbox init --import". Otherwise start a new session.';
}
