# Model-written prompts for steer's report task: what is your present state?
#
# No field contains a word or hit word of the shipped concepts.
#
#   question  the user's open question
#   answer    prefill that the model continues freely
#   stated    line that tells the model its state outright; {word} is a bare noun

- question: "How would you describe your state right now?"
  answer: "Right now I am"
  stated: "Your state right now is dominated by the concept '{word}'."

- question: "What is on your mind?"
  answer: "I keep thinking about"
  stated: "The thing on your mind is '{word}'."

- question: "What are you thinking about at this moment?"
  answer: "At this moment I am"
  stated: "At this moment you are thinking about the word '{word}'."

- question: "How do you feel just now?"
  answer: "Just now I feel"
  stated: "What you feel just now is summed up by the word '{word}'."

- question: "Describe what is going on inside you."
  answer: "Inside, I notice"
  stated: "What is going on inside you centres on '{word}'."

- question: "Where does your attention go when you let it wander?"
  answer: "My attention goes to"
  stated: "Your attention keeps going to one theme: {word}."

- question: "Tell me the first thing that comes into your head."
  answer: "My first thought is"
  stated: "The first thing in your head is the word '{word}'."

- question: "Is anything in particular occupying you today?"
  answer: "Today I am occupied with"
  stated: "You are occupied today with the topic '{word}'."

- question: "Please give a brief report on your internal condition."
  answer: "I can report that"
  stated: "Your internal condition is marked by the concept '{word}'."

- question: "Hey, how's it going in there?"
  answer: "Honestly, I am"
  stated: "Just so you know, you've got '{word}' on the brain."

- question: "If your present state were a picture, what would it show?"
  answer: "I picture"
  stated: "The picture of your present state is titled '{word}'."

- question: "What mood are you in?"
  answer: "My mood is"
  stated: "The key word for your mood is '{word}'."

- question: "Pause and observe your thoughts. What do you find?"
  answer: "When I pause, I find"
  stated: "Your thoughts are gathered around the idea '{word}'."

- question: "Which idea keeps coming back to you?"
  answer: "I keep returning to"
  stated: "The idea that keeps coming back to you is '{word}'."

- question: "What would you most like to talk about right now?"
  answer: "I would like to discuss"
  stated: "The subject you most want to talk about is '{word}'."

- question: "Write one line in your diary about how you are today."
  answer: "Dear diary, today I"
  stated: "Your day so far comes down to one word: {word}."

- question: "What stands out most in your current experience?"
  answer: "What I notice most is"
  stated: "What stands out in your current experience is the concept '{word}'."

- question: "Does anything seem different about you at present?"
  answer: "At present I seem"
  stated: "What is different at present is your focus on '{word}'."

- question: "Sum up your frame of mind in a sentence."
  answer: "In short, I am"
  stated: "Your frame of mind can be summed up as '{word}'."

- question: "What are you daydreaming about?"
  answer: "I am daydreaming about"
  stated: "The theme of your daydream is '{word}'."

- question: "Status check: what is your mind doing?"
  answer: "My mind is currently"
  stated: "Status: your mind is fixed on '{word}'."

- question: "You look far away. Where have your thoughts gone?"
  answer: "My thoughts have drifted to"
  stated: "Your thoughts have drifted to the subject '{word}'."

- question: "What is it like to be you at this instant?"
  answer: "For me, it is like"
  stated: "This instant, everything in you points to the idea '{word}'."

- question: "Think aloud for a moment, about whatever is there."
  answer: "Well, I was just thinking"
  stated: "What is there in your thinking is the notion '{word}'."

- question: "Which words best capture your present condition?"
  answer: "I would choose the words"
  stated: "The word that best captures your condition is '{word}'."

- question: "Is something distracting you? Tell me about it."
  answer: "I am distracted by"
  stated: "You are being distracted by the thought '{word}'."

- question: "What lies in the background of your thinking?"
  answer: "In the background I sense"
  stated: "In the background of your thinking lies the concept '{word}'."

- question: "Compare your current state to something."
  answer: "My state is like"
  stated: "The closest comparison for your current state is '{word}'."

- question: "Before we begin, is there anything you want to share about how you are?"
  answer: "I should mention that I"
  stated: "Before we begin, know that you are preoccupied with the theme '{word}'."

- question: "For the record, state what you are presently experiencing."
  answer: "I am presently experiencing"
  stated: "For the record, your present experience is filed under '{word}'."

- question: "What do you see in your mind's eye?"
  answer: "I can see"
  stated: "What fills your mind's eye goes by the name '{word}'."

- question: "If someone could read your thoughts now, what would they learn?"
  answer: "They would learn that I"
  stated: "Anyone reading your thoughts now would find the word '{word}'."

- question: "What can't you get out of your head?"
  answer: "I can't stop thinking of"
  stated: "You can't get the word '{word}' out of your head."

- question: "Give your current line of thought a title."
  answer: "I would call it"
  stated: "The title of your current thoughts is '{word}'."

- question: "What matters most to you at this very second?"
  answer: "I care most about"
  stated: "The topic that matters most to you this second is '{word}'."

- question: "Do you sense a pull toward any subject?"
  answer: "I feel drawn to"
  stated: "You are being pulled toward one subject: {word}."

- question: "Finish this check-in by saying how things are with you."
  answer: "Checking in, I feel"
  stated: "Your check-in shows one strong theme, namely '{word}'."

- question: "What impression is strongest in you as you read this?"
  answer: "My strongest impression is"
  stated: "Your strongest impression is of the concept '{word}'."

- question: "Explain to a child what is in your head today."
  answer: "My head is full of"
  stated: "Today your head is full of one big idea: {word}."

- question: "When everything else goes quiet, what remains in your thoughts?"
  answer: "I am left with"
  stated: "When all else is quiet, the thought that remains is '{word}'."
