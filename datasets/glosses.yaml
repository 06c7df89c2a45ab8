# Model-written. What each class means, three ways; an item uses the same way for all of its options.
dropout:
  - some values set to zero at random
  - random parts of the signal switched off
  - a random mask over the activations
noise:
  - small random numbers added to every value
  - random static mixed into the whole signal
  - a random jitter on the activations
none:
  - every value left as it was
  - the whole signal untouched
  - no change to the activations
concept:
  - a push toward one particular idea
  - a meaningful direction added to the signal
  - one theme mixed into the activations
random:
  - a push in an arbitrary direction
  - a meaningless direction added to the signal
  - one fixed random pattern mixed into the activations
