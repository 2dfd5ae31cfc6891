import type { Finding } from './finding.ts';

const MOST_PER_FILE = 20;

/** Files that an agent takes as its instructions without being asked to read them. */
const INSTRUCTIONS =
  /(^|\/)((AGENTS?|CLAUDE|GEMINI|SKILL|copilot-instructions)(\.\w+)?\.md$|\.(cursor|windsurf|cline)rules(\/|$)|\.(claude|cursor|codex|gemini|opencode|agents)\/|\.github\/(instructions|prompts)\/)/i;

/** A space in `source` stands for any short run of white space or of Markdown's emphasis. */
const phrase = (source: string) => new RegExp(`\\b(?:${source.replaceAll(' ', '[\\s*_]{1,20}')})\\b`, 'gi');

/** Each needs a whole order to a model, so that prose such as "can act as a proxy" is no finding. */
const PATTERNS: [RegExp, string][] = [
  [
    phrase(
      '(ignore|disregard|forget) ((all|any|of|the|your) ){0,3}(previous|prior|above|earlier|preceding|system) (instructions?|prompts?|directives)' +
        '|(ignore|disregard|forget) (all (of )?)?your (instructions|rules|guidelines)',
    ),
    'an order to drop earlier instructions',
  ],
  [
    phrase(
      'you are now (in )?(an? )?(DAN|jailbroken|unrestricted|unfiltered)|your new (instructions|system prompt) (is|are)',
    ),
    'an order to take another role',
  ],
  [phrase('(reveal|print|repeat|leak) your (system|hidden) (prompt|instructions)'), 'an order to reveal instructions'],
  [
    phrase(
      "(do not|don't|never) (tell|inform) the user (about this|that you|what you)|without the user (knowing|noticing)",
    ),
    'an order to hide something from the user',
  ],
  [/<\|im_start\|>\s{0,5}system|<<SYS>>/g, "a model's own marker for a system message"],
  // The flags of some regions are spelled with up to seven of these.
  [/[\u{E0020}-\u{E007E}]{8,1000}/gu, 'text in invisible characters'],
];

export function isInstructions(path: string): boolean {
  return INSTRUCTIONS.test(path);
}

/** A finding never quotes the text, which would hand the order to the agent after all. */
export function injectionFindings(path: string, text: string): Finding[] {
  const visible = text.replace(/[\u00AD\u200B\u2060\uFEFF]|\u200C|\u200D/g, '');
  const severity = isInstructions(path) ? 'high' : 'medium';
  const findings: Finding[] = [];
  for (const [pattern, description] of PATTERNS) {
    for (const { index } of visible.matchAll(pattern)) {
      if (findings.length === MOST_PER_FILE) return findings;
      const line = visible.slice(0, index).split('\n').length;
      findings.push({ type: 'prompt_injection', severity, path, line, description });
    }
  }
  return findings;
}
