const boom = new Error('boom');

export const succeed = (breaker) => breaker.execute(() => 'ran').catch((error) => error.code);
export const fail = (breaker) =>
  breaker.execute(() => Promise.reject(boom)).catch((error) => (error === boom ? 'ran' : error.code));
