import { urlVariable } from '../definitions.ts';
import type { Catalog } from './catalog.ts';
import { entriesOf, field, listOf, type Tool, textField } from './tools.ts';

export interface Offer {
  name: string;
  catalog: Catalog;
  /** The policy denies reading its jobs, so only a caller who waits learns how one ended. */
  mustWait?: boolean;
}

const INTRODUCTION = `## Host services

These services run outside the sandbox, and do what cannot be done inside. Call them over HTTP:

    curl -sS -H "Authorization: Bearer $API_TOKEN" -H 'Content-Type: application/json' -d JSON "$NAME_URL/PATH"

Fields go in the JSON body of a POST, and in the path or query of a GET. Each service also describes its routes at
/openapi.json and /tools.json. A route that is not listed is denied by policy: tell the user, and do not look for
another way to it.`;

const oneLine = (text: string) => text.replace(/\s+/g, ' ').trim();

function describeTool({ endpoint, description, input_schema: input }: Tool, mustWait = false): string[] {
  const required = listOf(field(input, 'required'));
  const fields = entriesOf(field(input, 'properties')).map(([name, schema]) => {
    if (mustWait && name === 'wait') return '  - `wait` (boolean, required) Always send true.';
    const fallback = field(schema, 'default');
    const optional = fallback === undefined ? 'optional' : `default ${JSON.stringify(fallback)}`;
    const facts = [textField(schema, 'type'), required.includes(name) ? 'required' : optional].filter(Boolean);
    return `  - ${oneLine(`\`${name}\` (${facts.join(', ')}) ${textField(schema, 'description') ?? ''}`)}`;
  });
  return [oneLine(`- \`${endpoint}\` ${description}`), ...fields];
}

/** The allowed routes as Markdown, for the agent's context. */
export function instructions(offers: Offer[]): string {
  const sections = offers.map(({ name, catalog: { tools }, mustWait }) => {
    const lines =
      tools.length > 0
        ? tools.flatMap((tool) => describeTool(tool, mustWait))
        : ['The policy allows none of its routes.'];
    return `### ${name}, at $${urlVariable(name)}\n\n${lines.join('\n')}`;
  });
  return `${[INTRODUCTION, ...sections].join('\n\n')}\n`;
}
