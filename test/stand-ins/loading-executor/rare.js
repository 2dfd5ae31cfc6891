globalThis.hasRare = true;
