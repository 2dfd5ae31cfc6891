import { someText } from '../../base/json.ts';

/** One route as /tools.json lists it. */
export interface Tool {
  name: string;
  description: string;
  /** The method and the path, as in `POST /build`. */
  endpoint: string;
  input_schema: unknown;
}

export const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace'];

/** A service's own description is passed on whatever its shape, so it is walked and not checked. */
export function field(value: unknown, key: string): unknown {
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>)[key] : undefined;
}

export function textField(value: unknown, key: string): string | undefined {
  return someText.parse(field(value, key));
}

export function entriesOf(value: unknown): [string, unknown][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [];
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function routeOf({ endpoint }: Tool): [method: string, path: string] {
  const cut = endpoint.indexOf(' ');
  return [endpoint.slice(0, cut), endpoint.slice(cut + 1)];
}

export function bareTool(method: string, path: string): Tool {
  const name =
    `${method} ${path}`
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join('_') ?? 'any';
  return { name, description: '', endpoint: `${method.toUpperCase()} ${path}`, input_schema: { type: 'object' } };
}

function followReference(document: unknown, schema: unknown): unknown {
  const reference = textField(schema, '$ref');
  return reference?.startsWith('#/') ? reference.split('/').slice(1).reduce(field, document) : schema;
}

/** The body's fields and the parameters, as one object. */
function inputOf(document: unknown, operation: unknown): object {
  const written = ['requestBody', 'content', 'application/json', 'schema'].reduce(field, operation);
  const body = followReference(document, written);
  const parameters = listOf(field(operation, 'parameters')).map((each) => followReference(document, each));
  const properties = parameters.map((each) => [field(each, 'name'), field(each, 'schema') ?? {}]);
  const required = parameters.filter((each) => field(each, 'required')).map((each) => field(each, 'name'));
  return {
    type: 'object',
    ...Object.fromEntries(entriesOf(body)),
    properties: Object.fromEntries([...properties, ...entriesOf(field(body, 'properties'))]),
    required: [...required, ...listOf(field(body, 'required'))],
  };
}

export function toolsFromOpenApi(document: unknown): Tool[] {
  return entriesOf(field(document, 'paths')).flatMap(([path, item]) =>
    entriesOf(item)
      .filter(([method]) => METHODS.includes(method))
      .map(([method, operation]) => ({
        ...bareTool(method, path),
        name: textField(operation, 'operationId') ?? bareTool(method, path).name,
        description: textField(operation, 'description') ?? textField(operation, 'summary') ?? '',
        input_schema: inputOf(document, operation),
      })),
  );
}

/** Reads another server's /tools.json. An entry whose route cannot be told is dropped, since it cannot be judged. */
export function readTools(document: unknown): Tool[] {
  return listOf(field(document, 'tools') ?? document).flatMap((tool) => {
    const [, spelled, path] = /^(?:([A-Za-z]+) +)?(\/\S*)$/.exec(textField(tool, 'endpoint') ?? '') ?? [];
    if (path === undefined) return [];
    const bare = bareTool(spelled ?? textField(tool, 'method') ?? 'POST', path);
    return {
      ...bare,
      name: textField(tool, 'name') ?? bare.name,
      description: textField(tool, 'description') ?? '',
      input_schema: field(tool, 'input_schema') ?? bare.input_schema,
    };
  });
}

export function openApiFromTools(title: string, tools: Tool[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const tool of tools) {
    const [method, path] = routeOf(tool);
    const body = { requestBody: { content: { 'application/json': { schema: tool.input_schema } } } };
    const operation = {
      operationId: tool.name,
      description: tool.description,
      ...(/^P/.test(method) && body),
      responses: { default: { description: "The service's answer." } },
    };
    paths[path] = { ...paths[path], [method.toLowerCase()]: operation };
  }
  return { openapi: '3.1.0', info: { title, version: '1' }, paths };
}
