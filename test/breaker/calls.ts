const boom = new Error('boom');

// Each gives 'ran', or the code of the refusal.
export const succeed = (breaker) => breaker.execute(() => 'ran').catch((error) => error.code);
export const fail = (breaker) =>
  breaker.execute(() => Promise.reject(boom)).catch((error) => (error === boom ? 'ran' : error.code));

/** Makes `count` calls, one after another, and gives the number that ran. */
export async function inTurn(count, call, breaker) {
  let ran = 0;
  for (let n = 0; n < count; n++) if ((await call(breaker)) === 'ran') ran++;
  return ran;
}

/** Asks for `count` permits at once, and gives those granted. */
export async function rush(breaker, count) {
  const refused = (error) => (error.code === 'CIRCUIT_OPEN' ? [] : Promise.reject(error));
  return (await Promise.all(Array.from({ length: count }, () => breaker.acquire().catch(refused)))).flat();
}

export const stateOf = async (breaker) => (await breaker.status()).state;
