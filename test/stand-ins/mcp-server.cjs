// An MCP server on stdio with one tool, which shouts its argument.
const tool = {
  name: 'shout',
  description: 'Shouts a word',
  inputSchema: { type: 'object', properties: { word: { type: 'string' } } },
};

require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', (line) => {
    const { id, method, params } = JSON.parse(line);
    const results = {
      initialize: () => ({
        protocolVersion: params.protocolVersion,
        capabilities: { tools: {} },
        serverInfo: { name: 'loud', version: '1' },
      }),
      'tools/list': () => ({ tools: [tool] }),
      'tools/call': () => ({ content: [{ type: 'text', text: params.arguments.word.toUpperCase() }] }),
    };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: results[method]?.() ?? {} }));
  });
